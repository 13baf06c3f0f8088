"""A saved model at work elsewhere: a file of its predictions, or the model itself as ONNX."""
