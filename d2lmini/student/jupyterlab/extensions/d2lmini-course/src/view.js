// Renders the course page: the next exercise, overall progress, and the lessons by section.
import { isStarted, renderCard } from "./card.js";
import { createButton, createElement, createNote, div, span } from "./elements.js";

const sumField = (lessons, key) => lessons.reduce((total, lesson) => total + (lesson[key] ?? 0), 0);
const isDamaged = (lesson) => lesson.isUnreadable || lesson.missingCells;
const getLessons = (course, section) =>
  section.lessons.map((name) => course.overview.lessons.find((lesson) => lesson.name === name));

export function renderPage(node, course) {
  const focusKeys = getFocusKeys(node);
  const lessons = course.overview?.lessons;
  node.replaceChildren(
    createElement(
      "main",
      {},
      createElement("h1", {}, course.overview?.title),
      course.error && createNote("failed", course.error),
      !lessons && !course.error && createElement("p", {}, "Reading your lessons…"),
      lessons && [renderSummary(course, lessons), ...renderSections(course)],
    ),
  );
  if (focusKeys.length) {
    const buttons = new Map([...node.querySelectorAll("button, input")].map((each) => [each.name, each]));
    const target = buttons.get(focusKeys.find((key) => buttons.has(key)));
    (target ?? node).focus({ preventScroll: true });
  }
}

/** Return the key of the focused button, then those of its neighbours, in case it is removed. */
function getFocusKeys(node) {
  const keys = [];
  const focused = document.activeElement;
  if (!node.contains(focused) || !focused.name) return keys;
  for (let scope = focused.parentElement; scope !== node; scope = scope.parentElement) {
    keys.push(...[...scope.querySelectorAll("button")].map(({ name }) => name));
  }
  return [focused.name, ...keys];
}

function renderSummary(course, lessons) {
  const { scope, outdatedData, unchecked } = course.overview;
  const runnable = lessons.filter((lesson) => lesson.isRequired && (!lesson.error || isDamaged(lesson)));
  const [done, required] = [sumField(runnable, "done"), sumField(runnable, "required")];
  const isIdle = (lesson) => !course.activities.has(lesson.path);
  const outdated = lessons.filter((lesson) => lesson.isOutdated);
  return createElement(
    "section",
    { className: "d2l-summary" },
    renderNextStep(course, lessons),
    createElement("progress", { max: required || 1, value: done, ariaLabel: "Exercises done" }),
    createElement("p", { className: "d2l-quiet" }, `${done} of ${required} exercises done${scope && ` ${scope}`}`),
    unchecked.some(isIdle) &&
      createNote(
        "info",
        "Some of your work has not been checked yet.",
        createButton("check-all", "", () => course.checkAll(), "Check it"),
      ),
    outdatedData.length > 0 &&
      createNote(
        "info",
        `There is a new edition of ${outdatedData.join(", ")}. If you changed yours, it is kept.`,
        createButton("data", "", () => course.updateData(), "Update the data"),
      ),
    outdated.length > 1 &&
      createNote(
        "info",
        `${outdated.length} lessons have a new edition. Your answers are carried over.`,
        createButton("update-all", "", () => course.restoreLessons(outdated), "Update all", {
          disabled: !outdated.every(isIdle),
        }),
      ),
  );
}

function renderNextStep(course, lessons) {
  const { next, sections } = course.overview;
  const renderStep = (caption, title, action) => {
    const text = div("d2l-next-text", span("d2l-quiet", caption), createElement("h2", {}, title));
    return div("d2l-next", text, action);
  };
  if (!next) return renderStep("", describeCompletion(lessons.filter(({ isRequired }) => isRequired)));
  const lesson = lessons.find(({ path }) => path === next.path);
  // An answer that is being checked may pass, so it is not offered as the next exercise.
  const activity = next.state === "not checked" && course.activities.get(next.path);
  if (activity) return renderStep(lesson.title, activity);
  const { index, heading, choice } = sections.find((section) => section.lessons.includes(lesson.name));
  const choices = sections.filter((section) => section.index === index && section.choice);
  if (choice && !isStarted(lesson) && !choices.some(({ isChosen }) => isChosen)) {
    const buttons = choices.map((section) => {
      const [first] = getLessons(course, section);
      const open = () => course.openLesson(first);
      return !first.error && createButton(`choose ${section.choice}`, "d2l-primary", open, section.choice);
    });
    return renderStep("Next", heading || "Choose one", div("d2l-offers", buttons));
  }
  // An unstarted lesson opens at its top, so that its explanation is not skipped.
  const open = () => course.openLesson(lesson, isStarted(lesson) && next);
  const button = createButton("next", "d2l-primary", open, isStarted(lesson) ? "Continue" : "Start the lesson");
  if (!lessons.some(isStarted)) return renderStep("Start here", lesson.title, button);
  return renderStep(`Next · ${lesson.title}`, next.title, button);
}

function describeCompletion(lessons) {
  const isComplete = lessons.every((lesson) => lesson.path && !lesson.error && !isDamaged(lesson));
  if (lessons.some(({ identifier }) => identifier === "")) return "Give your identifier below, to get your exercises.";
  if (lessons.some(({ needsVariant }) => needsVariant)) return "Open your new lesson below, to get your exercises.";
  return isComplete ? "You have finished the course." : "Every exercise that can run here is done.";
}

/** Render the lessons by section. Consecutive sections with the same heading show it once. */
function renderSections(course) {
  const { sections } = course.overview;
  const firstWithVariants = sections.find((each) => getLessons(course, each).some(({ hasVariants }) => hasVariants));
  return sections.map((section, index) => {
    const isFirst = section.heading !== sections[index - 1]?.heading;
    const badge = section.isChosen && span("d2l-yours", "your path");
    const cards = getLessons(course, section).map((lesson) => renderCard(course, lesson));
    return createElement(
      "section",
      { className: "d2l-part" },
      section.heading && isFirst && createElement("h2", {}, section.heading),
      section.choice && createElement("h3", {}, section.choice, badge),
      section === firstWithVariants && course.identifierForm.render(),
      createElement("ol", {}, cards),
    );
  });
}
