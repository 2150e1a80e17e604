// Compiled against the generated types. Prints the replies.
import createClient from "openapi-fetch";
import type { paths } from "./nearkin.js";

const client = createClient<paths>({ baseUrl: process.argv[2] });

const file = await client.GET("/datasets/{name}/rows", {
  params: { path: { name: "iris" }, query: { format: "csv" } },
  parseAs: "text",
});
const upload = await client.PUT("/datasets/{name}", {
  params: { path: { name: "plants" }, query: { target: "species" } },
  headers: { "Content-Type": "text/csv" },
  body: file.data!,
  bodySerializer: (text) => text,
});
await client.PUT("/models/{name}", {
  params: { path: { name: "species" } },
  body: { dataset: "plants", metric: "learned" },
});
const predict = await client.POST("/predict", {
  body: { model: "species", rows: [[6.0, 2.8, 4.2, 1.3]], include: ["probabilities", "explanation"] },
});
const cells = { sepal_length: 6.0, sepal_width: 2.8, petal_length: 4.2, petal_width: 1.3 };
const byName = await client.POST("/predict", {
  body: { model: "species", rows: [cells], include: ["probabilities", "explanation"] },
});
const evaluate = await client.POST("/evaluate", {
  body: { model: "species", positive_label: "virginica", threshold: 0.5 },
});
const curves = await client.POST("/curves", {
  body: { model: "species", positive_label: "virginica" },
});

console.log(
  JSON.stringify({
    upload: upload.data,
    predict: predict.data,
    by_name: byName.data,
    evaluate: evaluate.data,
    curves: curves.data,
  }),
);
