"""Compares the verdicts of stipule and protovalidate on the checks of `protovalidate_checks.txt`.

protoc compiles each check with protovalidate's own `validate.proto`, and stipule with the one that is built in. The
messages reach stipule in binary, through the mock cluster of librdkafka. A check agrees if each of its messages is
valid for both or for neither. The exit status is 1 if any check differs.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import protovalidate
from confluent_kafka import Producer
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format
from google.protobuf.message import Message
from grpc_tools import protoc
from protovalidate._gen.buf.validate import validate_pb

WELL_KNOWN = ["any", "duration", "field_mask", "timestamp", "wrappers"]
SYNTAXES = {
    "proto3": 'syntax = "proto3";',
    "proto2": 'syntax = "proto2";',
    "2023": 'edition = "2023";',
    "2024": 'edition = "2024";',
}


@dataclass
class Check:
    name: str
    """Also that of its file, its package, its contract and its topic."""
    proto: str
    messages: list[str]


def read_checks(text: str) -> list[Check]:
    checks = []
    for block in re.split(r"(?m)^== ", text)[1:]:
        heading, *lines = block.splitlines()
        name, syntax = [*heading.split(), "proto3"][:2]
        body = "\n".join(line for line in lines if not line.startswith(("> ", "^ ")) and line != ">")
        outside = "\n".join(line[2:] for line in lines if line.startswith("^ "))
        imports = [f"google/protobuf/{file}.proto" for file in WELL_KNOWN] + ["buf/validate/validate.proto"]
        header = SYNTAXES[syntax] + f" package {name};" + "".join(f' import "{file}";' for file in imports)
        proto = f"{header}\nmessage M {{\n{body}\n}}\n{outside}\n"
        proto = re.sub(r"\$(field|message|oneof|predefined)\b", r"(buf.validate.\1)", proto)
        checks.append(Check(name, proto, [line[2:] for line in lines if line.startswith("> ") or line == ">"]))
    return checks


def compile_with_protoc(folder: Path, files: list[str]) -> descriptor_pool.DescriptorPool:
    """Gives the files and all that they import."""
    given = descriptor_pb2.FileDescriptorSet()
    for file in [*validate_pb.desc().dependencies, validate_pb.desc()]:
        given.file.add().ParseFromString(file.proto.to_binary())
    (folder / "given.bin").write_bytes(given.SerializeToString())
    include = Path(protoc.__file__).parent / "_proto"
    options = [f"-I{folder}", f"-I{include}", f"--descriptor_set_in={folder}/given.bin", "--include_imports"]
    command = [sys.executable, "-m", "grpc_tools.protoc", *options, f"-o{folder}/all.bin", *files]
    compiled = subprocess.run(command, capture_output=True, text=True, check=False)
    if compiled.returncode != 0:
        sys.exit(compiled.stderr)
    pool = descriptor_pool.DescriptorPool()
    for file in descriptor_pb2.FileDescriptorSet.FromString((folder / "all.bin").read_bytes()).file:
        pool.Add(file)
    return pool


def is_valid(validator: protovalidate.Validator, message: Message) -> bool:
    try:
        return not validator.collect_violations(message)
    except protovalidate.EvaluationError:
        return False


def run_stipule(folder: Path, topics: dict[str, list[Message]]) -> tuple[dict[tuple[str, int], str], dict[str, str]]:
    """Gives a rule that each invalid message breaks, by contract and offset, and why a contract has a skipped rule."""
    producer = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    for topic, messages in topics.items():
        for message in messages:
            producer.produce(topic, message.SerializePartialToString(), partition=0)
    if producer.flush(120):
        sys.exit("the mock cluster did not take all messages")
    broker = next(iter(producer.list_topics(timeout=30).brokers.values()))
    source = ["--brokers", f"{broker.host}:{broker.port}", "--from", "earliest", "--now", datetime.now(UTC).isoformat()]
    output = ["--format", "json", "--violations", "violations.jsonl"]
    command = [os.environ["STIPULE"], "check", *(f"{topic}.yaml" for topic in topics), *source, *output]
    checked = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if checked.returncode not in (0, 1):
        sys.exit(checked.stderr)
    skipped = {}
    for contract in json.loads(checked.stdout)["contracts"]:
        if contract["messages"] != len(topics[contract["contract"]]):
            sys.exit(f"stipule read {contract['messages']} messages of {contract['contract']}")
        for objective in contract["slos"]:
            if objective["status"] == "skipped":
                skipped[contract["contract"]] = f"{objective['slo']}: {objective['reason']}"
    violations = [json.loads(line) for line in (folder / "violations.jsonl").read_text().split("\n") if line]
    return {(found["contract"], found["kafka_offset"]): found["rule"] for found in violations}, skipped


def compare(folder: Path, topics: dict[str, list[Message]]) -> Counter[str]:
    """Prints each check that does not agree, and counts the outcomes."""
    broken, skipped = run_stipule(folder, topics)
    validator = protovalidate.Validator()
    outcomes: Counter[str] = Counter()
    for name, messages in topics.items():
        outcome = "skipped" if name in skipped else "agree"
        for offset, message in enumerate(messages):
            theirs = is_valid(validator, message)
            rule = broken.get((name, offset))
            outcomes["valid messages" if theirs else "invalid messages"] += 1
            # A skipped rule excuses a fault that is missed, and never a false alarm.
            if theirs != (rule is None) and (theirs or name not in skipped):
                outcome = "differ"
                text = text_format.MessageToString(message, as_one_line=True)
                print(f"differs  {name}: {{{text}}} {f'breaks {rule}' if rule else 'passes'} only in stipule")
        if outcome == "skipped":
            print(f"skipped  {name}: {skipped[name]}")
        outcomes[outcome] += 1
    return outcomes


def write_contract(folder: Path, name: str, file: str, message: str) -> None:
    contract = {"name": name, "source": {"format": "protobuf"}, "schema": {"file": file, "message": message}}
    (folder / f"{name}.yaml").write_text(json.dumps(contract))


def main() -> int:
    checks = read_checks(Path(__file__).with_name("protovalidate_checks.txt").read_text())
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for check in checks:
            (folder / f"{check.name}.proto").write_text(check.proto)
            write_contract(folder, check.name, f"{check.name}.proto", f"{check.name}.M")
        pool = compile_with_protoc(folder, [f"{check.name}.proto" for check in checks])
        topics = {}
        for check in checks:
            kind = message_factory.GetMessageClass(pool.FindMessageTypeByName(f"{check.name}.M"))
            topics[check.name] = [text_format.Parse(text, kind()) for text in check.messages]
        outcomes = compare(folder, topics)
    print(
        f"{len(checks)} checks: {outcomes['agree']} agree, {outcomes['skipped']} skipped, {outcomes['differ']} differ"
    )
    print(f"protovalidate finds {outcomes['valid messages']} messages valid and {outcomes['invalid messages']} invalid")
    return 1 if outcomes["differ"] else 0


if __name__ == "__main__":
    sys.exit(main())
