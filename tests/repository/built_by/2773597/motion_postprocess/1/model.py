from gateway.steps.adapter import plain_model
from gateway.steps.motion import postprocess

TritonPythonModel = plain_model(postprocess)
