// Asks for the identifier that selects the student's variants, and lets her correct it.
import { createButton, createElement, createNote } from "./elements.js";

export class IdentifierForm {
  constructor(course) {
    this.course = course;
    this.isEditing = false;
    this.error = "";
    // One element for all renders, so that a refresh keeps what she has typed.
    this.input = createElement("input", { name: "identifier", required: true, spellcheck: false });
  }

  get isOpen() {
    return this.isEditing || !this.course.overview.identifier;
  }

  toggleEditing(isEditing) {
    Object.assign(this, { isEditing, error: "" });
    this.input.value = this.course.overview.identifier;
    this.course.render();
    if (isEditing) this.input.focus();
  }

  /** Store the identifier, and move the notebooks of the previous one to it. A teammate's stay. */
  async submitIdentifier() {
    const { course } = this;
    const previous = course.overview.identifier;
    try {
      await course.callServer("identifier", { identifier: this.input.value });
    } catch (error) {
      this.error = error.message;
      return course.render();
    }
    this.isEditing = true;
    await course.refresh();
    for (const lesson of course.overview.lessons) {
      const isOutdated = ["", previous].includes(lesson.identifier) && lesson.identifier !== course.overview.identifier;
      if (lesson.path && isOutdated) await course.assignVariant(lesson);
    }
    this.toggleEditing(false);
    await course.checkChanged();
  }

  render() {
    const { identifier } = this.course.overview;
    if (!this.isOpen) {
      const button = createButton("correct", "d2l-link", () => this.toggleEditing(true), "Correct it");
      return createNote("plain", `Your identifier is \`${identifier}\`.`, button);
    }
    const onsubmit = (event) => {
      event.preventDefault();
      this.submitIdentifier();
    };
    const text = identifier
      ? "Your answers stay, but the tasks may change."
      : "You get your own variant of some exercises. Unless your instructor says otherwise, give the email address that the course has for you.";
    return createElement(
      "form",
      { className: "d2l-identifier", onsubmit },
      createElement("p", {}, text),
      createElement("label", {}, "Your identifier", this.input),
      createElement("button", { name: "submit", className: "d2l-primary" }, "Get my variants"),
      identifier && createButton("cancel", "", () => this.toggleEditing(false), "Cancel", { type: "button" }),
      this.error && createNote("failed", this.error),
    );
  }
}
