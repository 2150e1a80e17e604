// The page's sentence for each of the server's warnings, made from its code and its fields.

import { hasWordsFor, inPageWords } from "./messages.js";
import { LABELS } from "./words.js";

const MOST_LISTED = 5;

function listed(items, otherwise, more = "and others") {
  if (!items?.length) return otherwise;
  return items.slice(0, MOST_LISTED).join(", ") + (items.length > MOST_LISTED ? ` ${more}` : "");
}

const quoted = (names) => names?.map((name) => `“${name}”`);

// The server's own sentence has causes, counts and cells that its fields lack, so it stands in for these facts.
const detailed = (fact, advice) => ({ fact, advice, isDetailed: true });
const says = (fact, advice) => ({ fact, advice });
// The page shows this by other means: with a control, or beside the figure that it is about.
const SHOWN = null;

const header = says("The header looks like a row of data.", {
  reading: `Set “${LABELS.header}” to no if it is one, or to yes if it is not.`,
});
const scale = { settings: "Choose standard scaling or the learned metric." };
const finer = { settings: "Try another goal, or more neighbors." };

/**
 * A fact may hold {columns}, {rows} and {models}. Advice is listed by the controls that it needs:
 * those for `reading` a file, its `markers` of missing cells, a dataset's `types`, or a model's `settings`.
 */
export const WARNINGS = {
  title_skipped: detailed("Text above the header was skipped.", { reading: `Set “${LABELS.skip}” if that is wrong.` }),
  header_rows: detailed("The header has several rows. The first gives the names, and the others were skipped."),
  short_rows: detailed("Rows with too few cells were read as ending in empty ones."),
  empty_rows: detailed("Empty rows were skipped."),
  repeated_header: detailed("Rows that repeat the header were skipped."),
  footnote_skipped: detailed("Text under the table was skipped as a footnote."),
  numeric_header: header,
  header_like_row: header,
  total_row: detailed("Rows of totals were skipped."),
  other_sheets: SHOWN,
  error_cells: detailed("Cells that hold an error, such as #DIV/0!, count as empty."),
  merged_cells: detailed("Merged cells count for each of their rows."),
  hidden_cells: detailed("Hidden rows or columns were read like the others."),

  task_inferred: says("The whole numbers in {columns} could be classes or amounts, so the task is a guess.", {
    types: `Change “${LABELS.task}” if it is wrong.`,
  }),
  read_as_missing: detailed("In {columns}, a marker such as NA or a dash was read as a missing cell{rows}."),
  marker_kept: detailed("In {columns}, NA or a similar text was kept as a value{rows}.", {
    markers: `List it under “${LABELS.missing}” if it stands for none.`,
  }),
  ignore_inferred: detailed(
    "Models leave out {columns}. That happens to a column that only names or counts the rows, is empty, or cannot be read.",
    { types: "To use it, choose its type." },
  ),
  date_inferred: says("Numbers in {columns} were read as dates.", { types: "Choose another type if they are not." }),
  day_order: detailed("The order of day and month in {columns} was taken from the file's own dates."),
  text_inferred: says("Cells in {columns} were read as free text.", { types: "Choose another type if they are not." }),
  id_like: detailed("Values in {columns} look like identifiers, which say nothing about new rows.", {
    types: "If it only names the rows, choose the type id or ignore.",
    settings: `If several rows share each value, choose it under “${LABELS.group}”.`,
  }),
  not_a_date: detailed("Some cells of {columns} are no dates, and count as missing{rows}."),
  type_kept: detailed("The new file left the type or the task of {columns} as it was.", {
    types: "You can change it here.",
  }),
  similar_levels: detailed("Some values of {columns} differ only in spelling, and count as one."),
  rounded_integers: detailed("Numbers in {columns} were rounded to about 16 digits{rows}.", {
    types: "To keep every digit, choose the type id or category.",
  }),
  types_from_sample: says("The file is large, so the types come from a sample of its rows.", {
    types: "Change any that is wrong.",
  }),
  long_text: detailed("Some texts in {columns} are so long that only their start counts."),

  duplicate_rows: detailed("Some rows repeat an earlier row{rows}."),
  duplicates_unchecked: detailed("Repeated rows were not looked for."),
  constant_column: says("There is only one value in {columns}, which cannot tell rows apart."),
  one_class: detailed("Every row has the same label, so nothing else is predicted."),
  new_class: detailed("The rows have a label that the dataset did not. Check its spelling."),
  no_rows_matched: says("No row was selected, so nothing was deleted."),
  pinned_version_changed: says("Rows were erased from the data that {models} stays on, so its answers may change."),
  learned_again: says("Without the erased rows, {models} has learned again, so its answers may change."),
  retired: detailed("An earlier release noted a doubt about this dataset."),

  dominant_column: says("The numbers in {columns} are so large that they all but decide which rows are near.", scale),
  unlike_scales: says("The numbers in {columns} spread so widely that most other columns hardly count.", scale),
  text_with_numbers: says("This metric cannot tell how much the texts should count against the numbers.", {
    settings: "The learned metric can.",
  }),
  nothing_to_scale: says("Scaling changes nothing, since no column in use holds numbers."),
  too_little_to_learn: detailed("The rows are too few or too alike to learn from, so all columns count the same."),
  markers_left_out: detailed(
    "Rows with a code such as 999 in {columns} were left out, since it is probably no amount.",
  ),
  pinned_on_restore: says("The rows have changed since this revision was saved, so it stays on an earlier version."),
  broken_model: detailed(
    "This model cannot predict now. Its dataset is gone, or has lost columns or rows that it needs.",
  ),
  imputed: says("Where a number is missing in {columns}, the column's mean stands in for it{rows}."),
  unseen_category: says("The model did not know a value in {columns}{rows}. It may be new, or misspelled."),
  empty_text: says("There is no text in {columns}{rows}."),
  out_of_range: says("A value in {columns} lies far outside those that the model knows{rows}. Its unit may be wrong."),
  coverage_out_of_reach: detailed(
    "There are too few rows to give ranges or lists of labels that are as sure as asked.",
  ),
  large_sets: says("The lists of likely labels hold nearly every class, and so say little."),

  folds_for_leave_one_out: SHOWN,
  missing_group: says("Rows with no value in {columns} were each tested as a group of their own."),
  missing_time: says("Rows with no value in {columns} were neither tested nor learned from{rows}."),
  fewer_periods: detailed("Many rows have the same time in {columns}, so fewer periods were tested."),
  tested_on_training_rows: says("The model was tested on its own rows, so these figures flatter it."),
  target_renamed: detailed("The test rows have another name for the column to predict."),
  unseen_label: detailed("Some test rows have a label that the model has never seen, and so never predicts."),

  leak: says("The answer seems to be given away by {columns}, so these figures may be too good."),
  test_rows_in_training: detailed("Test rows that the model has learned from were left out."),
  no_positive_label: SHOWN,
  undefined_metric: detailed(
    "A figure that shows as – has no value on these rows, as when a class is never predicted.",
  ),
  undefined_class_metric: detailed(
    "A class that is never predicted has no precision, and one without rows has no recall.",
  ),
  undefined_segment_metric: says("Some segments are too small or too uniform to have every figure."),
  undefined_interval: detailed("An interval that shows as – cannot be worked out from these rows."),
  degenerate_interval: says("The interval of an area under a curve has no width here, and says nothing."),
  approximate_intervals: says("The test rows also help to predict each other, so the intervals are approximate."),
  unnormalized_scores: says("Some scores do not add up to 1, yet were read as probabilities{rows}."),
  confusion_omitted: says("There are too many classes to show which are taken for which."),
  optimistic_threshold: says("The threshold was picked on the rows that measure it, so new rows may do worse."),
  everyone_positive: says("The goal is met only by calling every row positive.", finer),
  nobody_positive: says("The goal is served best by calling no row positive.", finer),
  share_not_reached: says("So many rows have the same score that no threshold flags the share you asked for.", finer),
  best_k_at_edge: says("The best k is the largest or the smallest that was tried.", {
    settings: `You can type one beyond it under “${LABELS.k}”.`,
  }),
  best_answers_fewer: says("The best model answers fewer rows than another, which usually raises the score."),
  different_rows_answered: says("The two models refuse different rows, and are compared on those that both answer."),
  asymptotic_estimate: says("The Bayes error is an estimate, which needs many rows to be close."),
  unused_fields: says("The Bayes error rests on the one nearest neighbor, so some settings do not affect it."),
  thinned: detailed("The chart leaves out some rows, classes or points."),
};

const FROM_A_LATER_RELEASE = detailed("The server has a doubt about this, which the page cannot put into words.");

/** A warning's text, with advice only on the `controls` that are at hand. Null if the page shows it otherwise. */
export function describeWarning({ code, message, columns, rows, models }, controls = []) {
  const entry = Object.hasOwn(WARNINGS, code) ? WARNINGS[code] : FROM_A_LATER_RELEASE;
  if (entry === SHOWN) return null;
  const fields = {
    columns: listed(quoted(columns), "some columns"),
    models: listed(quoted(models), "a stored model"),
    rows: rows?.length ? ` (${rows.length > 1 ? "rows" : "row"} ${listed(rows)})` : "",
  };
  const isOwn = !(entry.isDetailed && message && hasWordsFor(message));
  const fact = isOwn ? entry.fact.replace(/{(\w+)}/g, (_, name) => fields[name]) : inPageWords(message);
  return [fact, ...controls.map((name) => entry.advice?.[name])].filter(Boolean).join(" ");
}
