"""The base of every result and stored record."""

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    """Frozen and typed. `model_dump()` gives plain values and `model_dump_json()` gives JSON."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)
