"""An immutable model: its predictions, the files of its export, and its ONNX graph."""
