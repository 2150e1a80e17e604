"""FastAPI around the CatBoost model in the file that CATBOOST_MODEL names."""

import os

from catboost import CatBoostRegressor, Pool
from fastapi import FastAPI
from pydantic import BaseModel

app = FastAPI()
_model = CatBoostRegressor().load_model(os.environ["CATBOOST_MODEL"])
_categories = _model.get_cat_feature_indices()


class Question(BaseModel):
    cells: list[float | str | None]


@app.post("/empty")
async def empty() -> dict[str, int]:
    return {}


@app.post("/predict")
async def predict(question: Question) -> dict[str, float]:
    return {"prediction": _model.predict(question.cells, thread_count=1)}


@app.post("/explain")
async def explain(question: Question) -> dict[str, list[float]]:
    row = Pool([question.cells], cat_features=_categories)
    values = _model.get_feature_importance(row, type="ShapValues", thread_count=1)
    return {"values": values[0].tolist()}
