// Renders one lesson of the course page: its status marks, its notes and its exercises.
import { createButton, createElement, createNote, div, renderInlineCode, span } from "./elements.js";

const STATES = {
  passed: ["✓", "passed"],
  answered: ["•", "it runs; an exam gives no verdict"],
  written: ["✎", "written, for a person to mark"],
  failed: ["✗", "not right yet"],
  unfinished: ["…", "unfinished"],
  "not checked": ["?", "not checked yet"],
  "not attempted": ["", "not attempted"],
};

export const isStarted = (lesson) => lesson.exercises?.some(({ state }) => state !== "not attempted");

function renderMark({ state, practice }) {
  return span(`d2l-mark ${state.replace(" ", "-")}${practice ? " practice" : ""}`, STATES[state][0]);
}

export function renderCard(course, lesson) {
  const { name, exercises = [] } = lesson;
  const activity = course.activities.get(lesson.path);
  const isExpanded = course.expanded.has(name);
  const isDone = lesson.required > 0 && lesson.done === lesson.required;
  const minutes = lesson.minutes && `about ${lesson.minutes} minutes`;
  const practiceCount = exercises.filter(({ practice, state }) => practice && state === "passed").length;
  const extra = practiceCount ? `, and ${practiceCount} for practice` : "";
  const pendingCount = exercises.filter(({ practice, state }) => !practice && state === "not checked").length;
  const pending = pendingCount ? `, ${pendingCount} not checked yet` : "";
  const status = isStarted(lesson) ? `${lesson.done} of ${lesson.required} done${extra}${pending}` : minutes;
  const checkLesson = () => course.checkLesson(lesson);
  const dots = exercises.map((exercise) => {
    const title = `${exercise.title}: ${STATES[exercise.state][1]}`;
    const open = () => course.openLesson(lesson, exercise);
    const properties = { title, ariaLabel: title, tabIndex: -1 }; // the list below is for the keyboard
    return createButton(`dot ${name} ${exercise.name}`, "d2l-dot", open, renderMark(exercise), properties);
  });
  return createElement(
    "li",
    { className: `d2l-lesson${isDone ? " done" : ""}` },
    div(
      "d2l-row",
      span("d2l-number", lesson.number),
      div(
        "d2l-title",
        createButton(`open ${name}`, "d2l-link", () => course.openLesson(lesson), lesson.title),
        span("d2l-quiet", activity ?? status),
      ),
      div("d2l-dots", dots),
      div(
        "d2l-actions",
        isStarted(lesson) && !lesson.environment &&
          createButton(`check ${name}`, "", checkLesson, "Check", { disabled: !!activity }),
        lesson.path &&
          createButton(`fold ${name}`, "", () => course.toggleDetails(lesson), isExpanded ? "Less" : "More", {
            ariaExpanded: isExpanded,
          }),
      ),
    ),
    renderNotes(course, lesson),
    isExpanded && renderDetails(course, lesson),
  );
}

function createRestoreButton(course, lesson, key, label) {
  const disabled = course.activities.has(lesson.path);
  return createButton(`${key} ${lesson.name}`, "", () => course.restoreLessons([lesson]), label, { disabled });
}

function renderNotes(course, lesson) {
  const { path, error, isOutdated, missingCells, isUnreadable, copies = [], damagedCopies = [] } = lesson;
  const messages = [path, ...copies, ...damagedCopies].map((each) => course.messages.get(each));
  const { identifier } = lesson;
  const isSettled = path && !isUnreadable && !course.activities.has(path) && !course.identifierForm.isOpen;
  const hasOtherVariant = lesson.hasVariants && isSettled && identifier !== course.overview.identifier;
  const renderAction = (label) => createRestoreButton(course, lesson, "repair", label);
  return [
    ...messages.map((message) => message && createNote(message.failed ? "failed" : "good", message.text)),
    !path && createNote("info", "This lesson is not in your workspace. Open it to get a new copy."),
    hasOtherVariant &&
      createNote(
        "info",
        identifier ? `This notebook is the variant of \`${identifier}\`.` : "This notebook names no variant.",
        createButton(`assign ${lesson.name}`, "", () => course.assignVariant(lesson), "Take my variant"),
      ),
    error && createNote("warning", error, isUnreadable && renderAction("Restore")),
    course.environments.renderNote(lesson.environment, path, isStarted(lesson) ? "warning" : "plain"),
    isOutdated && !lesson.isUnmodified &&
      createNote("info", "There is a new edition. Your answers are carried over.", renderAction("Update")),
    missingCells && !isOutdated &&
      createNote("warning", `Missing or changed: ${missingCells}. Your own work stays.`, renderAction("Restore")),
    ...damagedCopies.map((copy) => {
      const restore = createRestoreButton(course, { name: copy, path: copy }, "repair copy", "Restore");
      return createNote("warning", `Your copy ${copy} cannot be read.`, restore);
    }),
    copies.length > 0 && createNote("plain", `Counted: ${path}. Not counted: ${copies.join(", ")}.`),
  ];
}

function renderDetails(course, lesson) {
  const rows = (lesson.exercises ?? []).map((exercise) => {
    const key = `${lesson.name} ${exercise.name}`;
    const resetExercise = () => course.restoreLessons([lesson], exercise);
    return createElement(
      "li",
      {},
      renderMark(exercise),
      div(
        "d2l-exercise",
        createButton(`go ${key}`, "d2l-link", () => course.openLesson(lesson, exercise), exercise.title),
        span("d2l-quiet", exercise.practice && "practice, ", STATES[exercise.state][1]),
        exercise.diagnosis && createElement("p", {}, renderInlineCode(exercise.diagnosis)),
      ),
      lesson.restorable && exercise.state !== "not attempted" &&
        createButton(`again ${key}`, "d2l-link d2l-quiet", resetExercise, "Start again", {
          title: "Puts the empty stub back, and keeps your answer below it",
          disabled: course.activities.has(lesson.path),
        }),
    );
  });
  return div(
    "d2l-details",
    createElement("ul", {}, rows),
    lesson.restorable &&
      createNote(
        "plain",
        "Deleted something? Restoring puts the lesson's cells back, and keeps yours.",
        createRestoreButton(course, lesson, "restore", "Restore"),
      ),
  );
}
