// A check calls the answer as it was last run. If the student edits an answer and runs only its
// check, the answer must run first, or the check reports a mistake that is already fixed.

export const isCheck = ({ model }) => model.sharedModel.getSource().includes("checks.verdict(");
const isAnswer = ({ model }) => model.type === "code" && model.metadata.nbgrader?.solution;

/** Return the answer cell of the check `cell`, if it was edited after it last ran. */
export function findEditedAnswer(notebook, cell) {
  if (!isCheck(cell) || isAnswer(cell)) return undefined;
  const answer = notebook.widgets.slice(0, notebook.widgets.indexOf(cell)).findLast(isAnswer);
  return answer?.model.isDirty ? answer : undefined;
}
