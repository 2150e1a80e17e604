"""Runs beside the package `generated`, and prints the replies."""

import json
import sys
from io import BytesIO

from generated import Client, models
from generated.api.datasets import read_rows, upload_dataset
from generated.api.evaluation import curves, evaluate
from generated.api.models import store_model
from generated.api.prediction import predict
from generated.types import File

client = Client(sys.argv[1], raise_on_unexpected_status=True)
page = read_rows.sync("iris", client=client, limit=150)
file = File(
    BytesIO(json.dumps([row.values.to_dict() for row in page.rows]).encode()), "plants.json"
)
form = models.UploadDatasetFilesBody(file)
replies = {"upload": upload_dataset.sync("plants", client=client, body=form, target="species")}

learned = models.ModelRequest(dataset="plants", metric=models.ModelRequestMetricType0.LEARNED)
store_model.sync("species", client=client, body=learned)

extra = models.PredictRequestIncludeItem
cells = {"sepal_length": 6.0, "sepal_width": 2.8, "petal_length": 4.2, "petal_width": 1.3}
by_name = models.PredictRequestRowsType0ItemType0.from_dict(cells)
for name, row in (("predict", [6.0, 2.8, 4.2, 1.3]), ("by_name", by_name)):
    include = [extra.PROBABILITIES, extra.EXPLANATION]
    body = models.PredictRequest(model="species", rows=[row], include=include)
    replies[name] = predict.sync(client=client, body=body)

fields = {"model": "species", "positive_label": "virginica"}
body = models.EvaluateRequest(**fields, threshold=0.5)
replies["evaluate"] = evaluate.sync(client=client, body=body)
replies["curves"] = curves.sync(client=client, body=models.CurvesRequest(**fields))
print(json.dumps({name: reply.to_dict() for name, reply in replies.items()}))
