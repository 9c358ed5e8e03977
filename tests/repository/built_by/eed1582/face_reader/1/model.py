from gateway.steps.adapter import python_model
from gateway.steps.face_reader import FaceReader

TritonPythonModel = python_model(FaceReader)
