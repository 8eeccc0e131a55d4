"""Run in the tensorflow toolchain: saves one small network in each of TensorFlow's formats."""

import tarfile
from pathlib import Path

import flatbuffers
import keras
import numpy as np
import tensorflow as tf
import tf_keras
from flatbuffers import flexbuffers
from tensorflow.lite.python import schema_py_generated as schema

RANDOM = np.random.default_rng(0)


def network(library, size):
    library.utils.set_random_seed(0)
    image = library.Input((size, size, 3), name="image")
    features = library.layers.DepthwiseConv2D(3)(library.layers.Conv2D(8, 3, activation="relu")(image))
    pooled = library.layers.GlobalAveragePooling2D()(features)
    # Alike in shape, and out of alphabetical order, so that a mix-up would show.
    return library.Model(image, [library.layers.Dense(3, name=name)(pooled) for name in ("zebra", "ant")])


def frozen(quantization_aware):
    def rounded(tensor, low, high, **options):
        return (
            tf.quantization.fake_quant_with_min_max_vars(tensor, low, high, **options) if quantization_aware else tensor
        )

    with tf.Graph().as_default() as graph:
        tensor = tf.compat.v1.placeholder(tf.float32, [None, 32, 32, 3], "input")
        for channels in (32, 3):
            weights = np.zeros((3, 3, tensor.shape[-1], channels), np.float32)
            weights[1, 1, :3, :3] = np.eye(3)
            weights += RANDOM.normal(0, 0.02, weights.shape)
            weights = rounded(tf.constant(weights), weights.min(), weights.max(), narrow_range=True)
            tensor = tf.nn.conv2d(tensor, weights, 1, "SAME") + tf.fill([channels], 0.01)
            if channels == 3:
                tensor = rounded(tensor, -0.37, 1.9)
            else:  # as in Inception, branches are joined without being rounded again
                tensor = rounded(tf.nn.relu6(tensor), 0.0, 2.55)
                tensor = tf.concat([tensor, tf.nn.avg_pool2d(tensor, 3, 1, "SAME")], 3)
        pooled = tf.nn.avg_pool2d(tensor, 32, 32, "VALID")
        tf.nn.softmax(tf.reshape(pooled, [-1, 3]), name="head/probabilities")
    return graph.as_graph_def().SerializeToString()


def ssd():
    """A network with box and class outputs, to which TFLite's own post-processing operator is added."""
    image = tf_keras.Input((32, 32, 3), 1)
    boxes = tf_keras.layers.Conv2D(4, 8, 8)(image)
    red_or_green = np.broadcast_to([[0, 1, -1], [0, -1, 1], [0, -1, -1]], (8, 8, 3, 3)) / 4
    scores = tf_keras.layers.Conv2D(3, 8, 8, kernel_initializer=tf_keras.initializers.Constant(red_or_green))(image)
    heads = [tf.reshape(boxes, [1, 16, 4]), tf.reshape(tf.sigmoid(scores), [1, 16, 3])]
    model = schema.ModelT.InitFromPackedBuf(
        tf.lite.TFLiteConverter.from_keras_model(tf_keras.Model(image, heads)).convert()
    )
    graph = model.subgraphs[0]

    def add_tensor(name, shape, values=None):
        model.buffers.append(schema.BufferT(data=None if values is None else np.frombuffer(values.tobytes(), np.uint8)))
        graph.tensors.append(schema.TensorT(shape=shape, type=0, buffer=len(model.buffers) - 1, name=name))
        return len(graph.tensors) - 1

    anchors = np.array(
        [[(row + 0.5) / 4, (column + 0.5) / 4, 0.2, 0.2] for row in range(4) for column in range(4)], np.float32
    )
    inputs = [
        *sorted(graph.outputs, key=lambda at: -graph.tensors[at].shape[2]),
        add_tensor("anchors", [16, 4], anchors),
    ]
    shapes = {"boxes": [1, 16, 4], "classes": [1, 16], "scores": [1, 16], "count": [1]}
    graph.outputs = [add_tensor(name, shape) for name, shape in shapes.items()]
    options = {"max_detections": 16, "max_classes_per_detection": 1, "num_classes": 2, "use_regular_nms": False}
    options |= {
        "nms_score_threshold": 0.0,
        "nms_iou_threshold": 0.6,
        "y_scale": 10.0,
        "x_scale": 10.0,
        "h_scale": 5.0,
        "w_scale": 5.0,
    }
    model.operatorCodes.append(schema.OperatorCodeT(32, "TFLite_Detection_PostProcess", 1, 32))
    operator = schema.OperatorT(
        len(model.operatorCodes) - 1, inputs, graph.outputs, customOptions=list(flexbuffers.Dumps(options))
    )
    graph.operators.append(operator)
    model.signatureDefs = []
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


network(keras, None).save("keras3.keras")
network(keras, 32).save("keras3.h5")
network(keras, 32).save_weights("only.weights.h5")
network(keras, 32).export("saved", verbose=False)
network(tf_keras, 32).save("keras2.h5")
tf_keras.Sequential([tf_keras.Input((8, 8, 3)), tf_keras.layers.Lambda(lambda x: x * 2)]).save("lambda.h5")
Path("float.tflite").write_bytes(tf.lite.TFLiteConverter.from_keras_model(network(tf_keras, 32)).convert())
Path("ssd.tflite").write_bytes(ssd())
Path("frozen.pb").write_bytes(frozen(False))
Path("aware_frozen.pb").write_bytes(frozen(True))
with tarfile.open("aware.tgz", "w:gz") as archive:
    archive.add("aware_frozen.pb", "aware/aware_frozen.pb")
    archive.add("float.tflite", "aware/aware.tflite")

application = keras.applications.MobileNet((32, 32, 3), alpha=0.25, weights=None)
for layer in application.layers:
    layer.momentum = 0.0  # untrained statistics would shrink the outputs to nothing
application(RANDOM.uniform(-1, 1, (8, 32, 32, 3)), training=True)
application.save_weights("mobilenet.weights.h5")

frame = keras.Input(batch_shape=(1, 1, 8))
keras.Model(frame, keras.layers.GRU(3, stateful=True, name="memory")(frame)).save("stateful.keras")


class Accumulator(tf.Module):
    def __init__(self):
        self.total = tf.Variable([[0.0, 1.0, 2.0]])

    @tf.function(input_signature=[tf.TensorSpec([1, 3])])
    def __call__(self, frame):
        return tf.tanh(self.total.assign_add(frame))


class Writer(tf.Module):
    @tf.function(input_signature=[tf.TensorSpec([1, 8])])
    def __call__(self, frame):
        tf.io.write_file("written.txt", "")
        return tf.tanh(frame)


for name, module in (("stateful_saved", Accumulator()), ("writing_saved", Writer())):
    tf.saved_model.save(module, name, signatures=module.__call__)
Path("stateful.tflite").write_bytes(tf.lite.TFLiteConverter.from_saved_model("stateful_saved").convert())
network(tf_keras, 32).save("keras2.keras")
