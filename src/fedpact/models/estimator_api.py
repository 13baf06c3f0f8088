"""What scikit-learn asks of a fitted estimator. Its base classes are not used, as they take a second to import."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fedpact.errors import InputError
from fedpact.models.metadata import ModelMetadata
from fedpact.tables import as_cell, as_text, category_places


class FittedEstimator(ABC):
    """It is trained already, and stays as it is when it is fitted or cloned."""

    metadata: ModelMetadata

    @property
    @abstractmethod
    def classes(self) -> tuple[str | int, ...]: ...

    @abstractmethod
    def predict(self, examples: Any) -> NDArray[Any]: ...

    @abstractmethod
    def probabilities(self, examples: Any) -> NDArray[np.floating[Any]]: ...

    def fit(self, X: Any = None, y: Any = None, **ignored: Any) -> Self:
        """Change nothing."""
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy, or R² for a number, as with scikit-learn's own estimators."""
        from sklearn import metrics

        predicted = self.predict(X)
        if self.metadata.encoder.classes:  # labels may be spelled as in training, such as True for "True"
            names = self.metadata.encoder.classes
            y, predicted = (
                category_places([as_text(as_cell(label)) for label in np.ravel(labels).tolist()], names, gaps=False)
                for labels in (y, predicted)
            )
        measure = metrics.accuracy_score if self.classes else metrics.r2_score
        return float(measure(y, predicted, sample_weight=sample_weight))

    @property
    def _order(self) -> NDArray[Any]:
        """scikit-learn's metrics take the classes to be sorted."""
        if not self.classes:
            raise AttributeError("A regression model has no classes. Use predict.")
        return np.arange(len(self.classes)) if self.metadata.encoder.tags else np.argsort(self.classes)

    @property
    def classes_(self) -> NDArray[Any]:
        """`classes`, sorted. Several labels are numbered, as scikit-learn does."""
        return self._order if self.metadata.encoder.tags else np.array(self.classes)[self._order]

    @property
    def predict_proba(self) -> Callable[[Any], NDArray[np.floating[Any]]]:
        """`probabilities`, in the order of `classes_`. A regression lacks it."""
        order = self._order

        def predict_proba(X: Any) -> NDArray[np.floating[Any]]:
            return self.probabilities(X)[:, order]

        return predict_proba

    @property
    def feature_names_in_(self) -> NDArray[Any]:
        """The columns that it takes."""
        if not self.metadata.encoder.columns:
            raise AttributeError("This model takes no table.")
        return np.array([column.name for column in self.metadata.encoder.columns], object)

    @property
    def n_features_in_(self) -> int:
        """How many columns it takes."""
        return len(self.metadata.encoder.columns or ()) or self.metadata.encoder.shape[0]

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """It has none."""
        return {}

    def set_params(self, **params: Any) -> Self:
        """Refuse any."""
        if params:
            raise InputError(f"A trained model has no parameter {min(params)!r}. Change the scenario, and train again.")
        return self

    @property
    def _estimator_type(self) -> str:
        return "classifier" if self.classes else "regressor"

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_clone__(self) -> Self:
        return self

    def __sklearn_tags__(self) -> Any:
        from sklearn import utils

        return utils.Tags(
            estimator_type=self._estimator_type,
            target_tags=utils.TargetTags(required=False),
            classifier_tags=utils.ClassifierTags(multi_label=bool(self.metadata.encoder.tags))
            if self.classes
            else None,
            regressor_tags=None if self.classes else utils.RegressorTags(),
            input_tags=utils.InputTags(allow_nan=True, string=bool(self.metadata.encoder.columns)),
        )
