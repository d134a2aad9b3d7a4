"""scikit-learn's linear regression and SVR as rankers, on the same inputs as their torch counterparts."""

import torch
from sklearn import linear_model, svm
from torch import Tensor

from facenet3d.stages.ranking.linear import LinearRegression
from facenet3d.stages.ranking.svr import SVMRegression


class LibraryLinear(LinearRegression):
    def estimator(self) -> linear_model.LinearRegression | svm.SVR:
        return linear_model.LinearRegression(tol=1e-5)

    @torch.no_grad()
    def learn(self, inputs: Tensor, ranks: Tensor) -> None:
        fitted = self.estimator().fit(inputs.double().numpy(), ranks.double().numpy())
        self.weights.copy_(torch.tensor(fitted.coef_).flatten())
        self.bias.copy_(torch.tensor(fitted.intercept_).sum())


class LibrarySVR(LibraryLinear, SVMRegression):
    def estimator(self) -> svm.SVR:
        return svm.SVR(kernel="linear", C=self.cost, epsilon=self.tube)


REGRESSORS = {"linear": LibraryLinear, "svr": LibrarySVR}
