// Templates. Values become text nodes or properties, and are never parsed as markup.

import htm from "../vendor/htm.js";
import { h } from "../vendor/preact.js";

export const html = htm.bind(h);
