// What the steps share, and the events by which a step tells the later ones of a change.

export const state = {
  dataset: null, // The description that the API gave.
  features: [], // The columns in use, from that description.
  settings: {}, // k, metric, scaling and weighting.
  validation: "leave_one_out",
  positive: null,
  threshold: 0.5,
  row: {},
};

const events = new EventTarget();

/** The events are `dataset`, `features`, `model`, `decision` and `row`. */
export function on(names, listener) {
  for (const name of names.split(" ")) events.addEventListener(name, () => listener());
}

export const announce = (name) => events.dispatchEvent(new Event(name));

export const isFeature = (column) => ["number", "vector", "category", "text"].includes(column.type);

export function dataFields() {
  const { dataset, features } = state;
  const isAll = features.length === dataset.columns.filter(isFeature).length;
  return { dataset: dataset.name, ...(!isAll && { features: features.map(({ name }) => name) }) };
}

export const modelFields = () => ({ ...dataFields(), ...state.settings });

export const positiveField = () => (state.positive === null ? {} : { positive_label: state.positive });

export const decisionFields = () =>
  state.positive === null ? {} : { positive_label: state.positive, threshold: state.threshold };
