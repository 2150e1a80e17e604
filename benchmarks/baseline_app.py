"""What one would serve without nearkin: an empty FastAPI route, and one around scikit-learn."""

from fastapi import FastAPI
from pydantic import BaseModel
from sklearn.neighbors import KNeighborsClassifier

from benchmarks.data import draw, labels

ROWS, QUERY = draw("one normal", 10_000, 16, 1)

app = FastAPI()
_model = KNeighborsClassifier(10).fit(ROWS, labels(ROWS))


class Question(BaseModel):
    rows: list[list[float]]


@app.post("/empty")
async def empty() -> dict[str, int]:
    return {}


@app.post("/predict")
async def predict(question: Question) -> dict[str, list[list[float]]]:
    return {"probabilities": _model.predict_proba(question.rows).tolist()}
