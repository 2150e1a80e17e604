// Starts the steps. They receive change events in this order.

import { askForKey, usesKey } from "./api.js";
import { listDatasets } from "./data.js";
import { $ } from "./dom.js";
import "./model.js";
import "./evaluation.js";
import "./tuning.js";
import "./regions.js";
import "./query.js";
import "./serving.js";

$("change-key").hidden = !usesKey();
$("change-key").onclick = async () => {
  if (await askForKey("Enter the key to use from now on.")) listDatasets();
};
listDatasets();
