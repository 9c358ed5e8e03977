"""Our answers in the protocols of Amazon Rekognition and Google Vision."""
