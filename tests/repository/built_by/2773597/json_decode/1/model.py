from gateway.steps.adapter import plain_model
from gateway.steps.as_json import decode

TritonPythonModel = plain_model(decode)
