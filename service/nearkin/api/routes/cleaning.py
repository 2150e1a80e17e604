"""Routes that find a dataset's duplicates and outliers, and fill its gaps."""

from fastapi import APIRouter

from nearkin.api.handling.computing import add_computing_route
from nearkin.operations.cleaning.duplicates import duplicates
from nearkin.operations.cleaning.outliers import outliers
from nearkin.schemas import cleaning as schemas

router = APIRouter(tags=["Cleaning"])

add_computing_route(
    router,
    "/duplicates",
    duplicates,
    schemas.DuplicatesRequest,
    schemas.DuplicatesResponse,
    {"Flowers that were measured twice": {"dataset": "iris"}},
)
add_computing_route(
    router,
    "/outliers",
    outliers,
    schemas.OutliersRequest,
    schemas.OutliersResponse,
    {
        "The stored rows": {"dataset": "iris", "limit": 3},
        "A length in millimeters": {"dataset": "iris", "rows": [[51, 3.5, 1.4, 0.2]]},
    },
)
