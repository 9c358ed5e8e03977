from gateway.steps.adapter import plain_model
from gateway.steps.classify import preprocess

TritonPythonModel = plain_model(preprocess)
