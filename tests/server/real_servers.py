"""Runs a framework's own server code over the stand-ins: real_servers.py trl|vf-vllm|vllm.

The routes, the worker's group code, StatelessProcessGroup and PyNcclCommunicator are the wheels'. The engine is
replaced: it has two worker processes and no model, and "generates" by calling every worker.
"""

import asyncio
import importlib.metadata
import importlib.util
import multiprocessing
import sys
import threading
import traceback
from pathlib import Path
from types import SimpleNamespace

import torch

WORKERS = 2
HOST, PORT = "127.0.0.1", 8000


class Workers:
    def __init__(self, make_worker):
        self.lock = threading.Lock()
        self.pipes = []
        for rank in range(WORKERS):
            ours, theirs = multiprocessing.Pipe()
            multiprocessing.get_context("fork").Process(
                target=_work, args=(make_worker, rank, theirs), daemon=True
            ).start()
            self.pipes.append(ours)

    def collective_rpc(self, method, args=()):
        with self.lock:
            for pipe in self.pipes:
                pipe.send((method, args))
            errors = [pipe.recv() for pipe in self.pipes]
        if any(errors):
            raise RuntimeError(errors)

    async def call(self, method="__repr__", args=()):
        await asyncio.to_thread(self.collective_rpc, method, args)


def use_gpu(rank):
    device = torch.device("cuda", rank)
    torch.cuda.set_device(device)
    torch.accelerator.current_device_index = lambda: rank
    torch.cuda.get_device_properties = lambda _: SimpleNamespace(uuid=f"worker-{rank}")
    return device


def _work(make_worker, rank, pipe):
    worker = make_worker(rank)
    while True:
        method, args = pipe.recv()
        try:
            getattr(worker, method)(*args)
        except Exception as error:
            traceback.print_exc()
            pipe.send(repr(error))
        else:
            print(f"worker {rank} finished {method}", flush=True)
            pipe.send(None)


def extension_of(module):
    def make_worker(rank):
        module.get_world_group = lambda: SimpleNamespace(rank=rank)
        worker = module.WeightSyncWorkerExtension()
        worker.device = use_gpu(rank)
        return worker

    return make_worker


def trl():
    from trl.scripts import vllm_serve

    class Llm(Workers):
        def __init__(self, **_):
            super().__init__(extension_of(vllm_serve))

        def generate(self, prompts, sampling_params):
            self.collective_rpc("__repr__")
            return [SimpleNamespace(outputs=[SimpleNamespace(token_ids=[0])])]

    vllm_serve.LLM = Llm
    vllm_serve.main(vllm_serve.ScriptArguments(model="tiny", tensor_parallel_size=WORKERS, host=HOST, port=PORT))


def answer_openai_routes(state, workers, protocol, models):
    async def create_completion(*_):
        await workers.call()
        return protocol.CompletionResponse(model="tiny", choices=[], usage=models.UsageInfo())

    async def show_available_models():
        return models.ModelList(data=[models.ModelCard(id="tiny")])

    state.openai_serving_completion = SimpleNamespace(create_completion=create_completion)
    state.openai_serving_models = SimpleNamespace(show_available_models=show_available_models)
    state.enable_server_load_tracking = False


async def nothing(*_):
    return False


def vf_vllm():
    from vllm.entrypoints.openai import protocol
    from vllm.platforms import current_platform

    # vLLM's flags have defaults that depend on it.
    type(current_platform).device_type = "cuda"
    # By its path, since the package imports its trainer's dependencies.
    package = Path(importlib.util.find_spec("verifiers").origin).parent
    spec = importlib.util.spec_from_file_location("vllm_server", package / "inference/vllm_server.py")
    server = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(server)
    workers = Workers(extension_of(server))
    engine = SimpleNamespace(
        collective_rpc=workers.call, get_vllm_config=nothing, check_health=nothing, errored=False, is_running=True
    )

    async def init_app_state(engine, config, state, args):
        state.engine_client, state.log_stats = engine, False
        answer_openai_routes(state, workers, protocol, protocol)

    server.AsyncLLMEngine = SimpleNamespace(from_engine_args=lambda *_, **__: engine)
    server.init_app_state = init_app_state
    sys.argv[1:] = f"--model tiny --host {HOST} --port {PORT} --tensor-parallel-size {WORKERS}".split()
    server.main()


def transfer_engine(rank):
    from vllm.config import WeightTransferConfig
    from vllm.distributed.weight_transfer.nccl_engine import NCCLWeightTransferEngine

    parallel = SimpleNamespace(data_parallel_index=0, world_size=WORKERS, rank=rank)
    config = SimpleNamespace(parallel_config=parallel, model_config=None)
    engine = NCCLWeightTransferEngine(WeightTransferConfig(backend="nccl"), config, use_gpu(rank), torch.nn.Module())
    engine.init = lambda info: engine.init_transfer_engine(engine.parse_init_info(info))
    return engine


def vllm():
    # Forked before the imports, which initialise CUDA.
    workers = Workers(transfer_engine)

    import uvicorn
    from fastapi import FastAPI
    from vllm import collect_env
    from vllm.config import DeviceConfig, VllmConfig, WeightTransferConfig
    from vllm.entrypoints.rl.online import api_router as weight_sync
    from vllm.entrypoints.serve.dev.server_info import api_router as server_info
    from vllm.entrypoints.serve.dev.sleep import api_router as sleep
    from vllm.entrypoints.serve.instrumentator import basic, health

    # /server_info fails where `pip list` does.
    frozen = "\n".join(f"{each.name}=={each.version}" for each in importlib.metadata.distributions())
    collect_env.get_pip_packages = lambda _: ("pip3", frozen)
    transfer = WeightTransferConfig(backend="nccl")
    app = FastAPI()
    for module in (weight_sync, server_info, sleep, basic, health):
        app.include_router(module.router)

    @app.post("/v1/completions")
    async def complete():
        await workers.call()

    app.state.vllm_config = VllmConfig(device_config=DeviceConfig("cpu"), weight_transfer_config=transfer)
    app.state.engine_client = SimpleNamespace(
        vllm_config=SimpleNamespace(parallel_config=SimpleNamespace(world_size_across_dp=WORKERS)),
        init_weight_transfer_engine=lambda request: workers.call("init", (request.init_info,)),
        shutdown_weight_transfer_engine=lambda: workers.call("shutdown"),
        check_health=nothing,
        is_sleeping=nothing,
        is_paused=nothing,
    )
    workers.collective_rpc("__repr__")
    uvicorn.run(app, host=HOST, port=PORT)


if __name__ == "__main__":
    {"trl": trl, "vf-vllm": vf_vllm, "vllm": vllm}[sys.argv[1]]()
