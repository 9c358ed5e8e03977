from gateway.steps.adapter import plain_model
from gateway.steps.motion import preprocess

TritonPythonModel = plain_model(preprocess)
