"""Writes the models in this folder, with random weights, and what TensorFlow computes from them.

Run it here, in an environment of its own: pip install tensorflow-cpu==2.15.1 tf2onnx==1.17.0
"""

import json

import h5py
import numpy as np
import tensorflow as tf
import tf2onnx
from keras.src.saving.legacy.hdf5_format import preprocess_weights_for_loading
from tensorflow import keras

layers = keras.layers
keras.utils.set_random_seed(0)
random = np.random.default_rng(0)


def classifier(*steps):
    x = frames = keras.Input((32, 2))
    for step in steps:
        x = step(x)
    return keras.Model(frames, layers.Dense(5, activation="softmax")(x))


def self_attention(x):
    return layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 4)(x, x))


def operations(x):
    i, q = tf.expand_dims(x[:, :, 0], -1), x[:, :, 1:2]
    both = tf.transpose(tf.concat([i * 2.0, tf.math.cos(q) - i], axis=2), perm=[0, 2, 1])
    return tf.reshape(both, (-1, 64)) + tf.reduce_mean(x, axis=[1, 2])[:, None]


hard = {"recurrent_activation": "hard_sigmoid"}
MODELS = {
    "hard": classifier(layers.LSTM(6, return_sequences=True, **hard), layers.GRU(6, reset_after=False, **hard)),
    "both-ways": classifier(
        layers.BatchNormalization(),
        layers.Bidirectional(layers.LSTM(4, return_sequences=True)),
        layers.Bidirectional(layers.GRU(4, return_sequences=True)),
        layers.SimpleRNN(4),
    ),
    "attention": classifier(
        layers.Conv1D(8, 3, padding="same", activation="gelu"), self_attention, layers.GlobalAveragePooling1D()
    ),
    "operations": classifier(operations),
    "sequential": keras.Sequential(
        [
            layers.Reshape((32, 2, 1), input_shape=(32, 2)),
            layers.ZeroPadding2D((2, 0)),
            layers.Conv2D(4, (3, 2), strides=(2, 1), padding="same"),
            layers.BatchNormalization(),
            layers.LeakyReLU(0.2),
            layers.SeparableConv2D(4, (3, 1)),
            layers.AveragePooling2D((3, 1), padding="same"),
            layers.PReLU(),
            layers.Flatten(),
            layers.AlphaDropout(0.1),
            layers.Dense(8, activation="selu"),
            layers.Dense(5, activation="softmax"),
        ]
    ),
}
arrays = {"frames": random.normal(size=(7, 32, 2)).astype(np.float32)}
for name, model in MODELS.items():
    model.set_weights([weight + random.uniform(-0.3, 0.3, weight.shape) for weight in model.get_weights()])
    arrays[name] = model(arrays["frames"]).numpy()
    model.save(f"{name}.h5")
    if name in ("hard", "attention"):
        model.save(f"{name}.keras")
    tf2onnx.convert.from_keras(model, opset=9 if name == "sequential" else 13, output_path=f"{name}.onnx")

# A cuDNN layer needs a GPU, so its file is made from a plain one's, and Keras converts the weights for the reference.
for name, kind, gates in (("cudnn-lstm", layers.LSTM, 4), ("cudnn-gru", layers.GRU, 3)):
    model = classifier(layer := kind(6, name="recurrent"))
    model.save(f"{name}.h5")
    weights = [
        random.normal(0, 0.5, shape).astype(np.float32) for shape in ((2, 6 * gates), (6, 6 * gates), 12 * gates)
    ]
    layer.set_weights(preprocess_weights_for_loading(layer, [weight.copy() for weight in weights]))
    arrays[name] = model(arrays["frames"]).numpy()
    with h5py.File(f"{name}.h5", "r+") as file:
        group, config = file["model_weights/recurrent"], json.loads(file.attrs["model_config"])
        for key, weight in zip(group.attrs["weight_names"], weights, strict=True):
            del group[key]
            group[key] = weight
        stored = config["config"]["layers"][1]
        stored["class_name"] = f"CuDNN{kind.__name__}"
        stored["config"] = {key: stored["config"][key] for key in ("name", "units", "return_sequences")}
        file.attrs["model_config"] = json.dumps(config)
np.savez("expected.npz", **arrays)
