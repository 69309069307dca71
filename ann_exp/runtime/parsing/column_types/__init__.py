"""Register the supported column types under the names that `--kind` accepts."""

from .boolean import BOOLEAN
from .category import CATEGORY
from .date import DATE
from .number import NUMBER
from .text import TEXT

COLUMN_TYPES = {
    "number": NUMBER,
    "boolean": BOOLEAN,
    "date": DATE,
    "text": TEXT,
    "category": CATEGORY,
}
