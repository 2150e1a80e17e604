"""Calls the model `flowers` through KServe's client, and prints the replies as JSON.

This runs in an environment of its own, which `make kserve` creates.
"""

import asyncio
import json
import sys

import numpy as np
from kserve import InferenceRESTClient, InferInput, InferRequest, RESTConfig


async def call(url, rows):
    client = InferenceRESTClient(RESTConfig(protocol="v2"))
    health = [await client.is_server_live(url), await client.is_server_ready(url)]
    replies = {"health": [*health, await client.is_model_ready(url, "flowers")], "infer": []}
    for is_binary in False, True:
        tensor = InferInput("X", list(rows.shape), "FP64")
        tensor.set_data_from_numpy(rows, binary_data=is_binary)
        parameters = {"binary_data_output": is_binary}
        request = InferRequest("flowers", [tensor], parameters=parameters)
        labels, probabilities = (await client.infer(url, request, "flowers")).outputs
        texts = [x.decode() if isinstance(x, bytes) else x for x in labels.as_numpy().tolist()]
        replies["infer"].append([texts, probabilities.as_numpy().tolist()])
    await client.close()
    return replies


if __name__ == "__main__":
    print(json.dumps(asyncio.run(call(sys.argv[1], np.array(json.loads(sys.argv[2]), float)))))
