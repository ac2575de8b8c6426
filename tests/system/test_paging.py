"""From bad messages on a real broker to what a receiver gets."""

import email
import email.policy
import json
import re
import socket
import ssl

import pytest
import yaml
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult
from standardwebhooks import Webhook, WebhookVerificationError

from harness import REPOSITORY, Alertmanager, Prometheus, Sink, free_port, stays, wait_for, wait_until_equal

CONTRACT = """
    name: orders
    owner: shop
    oncall: "@shop"
    runbook: https://wiki.example.org/orders
    source: {{topic: {topic}}}
    schema:
      - {{name: amount, type: double}}
      - {{name: email, type: string, pii: true}}
    sla: {{window: {window}}}
    overrides:
      amount.type: {{resolve_after: 1 second}}
    """
GOOD = json.dumps({"amount": 5, "email": "ada@example.org"})
BAD = json.dumps({"amount": "<!channel>\r\nBcc: eve@example.org", "email": "grace@example.org"})
QUICK = {"group_wait": "1s"}


class Orders:
    def __init__(self, stipule, broker):
        self.stipule, self.broker = stipule, broker
        self.topic = broker.create_topic(partitions=2)

    def serve(self, *flags, config=QUICK, window="6 seconds"):
        contract = self.stipule.write("orders.yaml", CONTRACT.format(topic=self.topic, window=window))
        server = self.stipule.serve(contract, "--brokers", self.broker.address, *flags, config=config)
        server.wait_for_status("orders", "amount.type", "ok")
        return server

    def release_a_fault(self):
        producer = self.broker.producer()
        for number in range(100):
            value, version = (BAD, "4.2.0") if number >= 60 else (GOOD, "4.1.7")
            producer.produce(self.topic, value, partition=number % 2, headers={"app_version": version})
        assert producer.flush(60) == 0


@pytest.fixture
def orders(stipule, broker):
    return Orders(stipule, broker)


@pytest.fixture
def sink():
    with Sink() as sink:
        yield sink


@pytest.fixture
def alertmanager(tmp_path, sink):
    with Alertmanager(tmp_path / "alertmanager", sink.url) as alertmanager:
        yield alertmanager


def told(sink, key):
    return [request.json()[key] for request in sink.requests]


def fires_and_resolves_once(sink):
    """The one alert that Alertmanager passed on."""
    wait_until_equal(lambda: told(sink, "status"), ["firing", "resolved"], seconds=90)
    stays(lambda: told(sink, "status"), ["firing", "resolved"], seconds=3)
    (alert,) = sink.requests[0].json()["alerts"]
    expected = {"contract": "orders", "slo": "amount.type", "severity": "critical", "owner": "shop", "oncall": "@shop"}
    assert expected.items() <= alert["labels"].items()
    return alert


@pytest.mark.parametrize("processes", [1, 2])
def test_pushing_to_alertmanager_pages_once(orders, sink, alertmanager, processes):
    servers = [orders.serve("--alertmanager", alertmanager.url) for _ in range(processes)]
    orders.release_a_fault()
    annotations = fires_and_resolves_once(sink)["annotations"]
    assert annotations["blame"].startswith("100% of failing messages have header app_version = 4.2.0, against 0%")
    assert annotations["runbook_url"] == "https://wiki.example.org/orders"
    assert "<!" not in annotations["description"] and "grace" not in annotations["description"]
    for server in servers:
        assert 'stipule_notifications_total{receiver="alertmanager",result="sent"} 2' in server.metrics()


def test_scraping_two_processes_pages_once(orders, sink, alertmanager, tmp_path):
    rules = tmp_path / "rules.yaml"
    rules.write_text((REPOSITORY / "deploy/prometheus/rules.yaml").read_text().replace("[5m]", "[3s]"))
    targets = [orders.serve(window="10 seconds").address for _ in range(2)]
    with Prometheus(tmp_path / "prometheus", targets, [rules], [alertmanager.address]) as prometheus:
        wait_for(lambda: len(prometheus.query("stipule_contract_info")) == 2, "both to be scraped")
        orders.release_a_fault()
        assert fires_and_resolves_once(sink)["labels"]["alertname"] == "StipuleObjectiveBreached"


def test_the_webhook_is_signed_and_holds_the_cause(orders, sink):
    secret = "whsec_c3RpcHVsZSB0ZXN0IHNpZ25pbmcga2V5"
    server = orders.serve(
        config={**QUICK, "receivers": [{"name": "hook", "webhook": {"url": sink.url, "secret": secret}}]}
    )
    orders.release_a_fault()
    wait_until_equal(lambda: told(sink, "kind"), ["firing", "resolved"])
    firing, resolved = (Webhook(secret).verify(request.body, request.headers) for request in sink.requests)
    with pytest.raises(WebhookVerificationError):
        Webhook(secret).verify(sink.requests[1].body, sink.requests[0].headers)
    assert firing["key"] == resolved["key"] == "stipule/default/orders/amount.type"
    (incident,) = firing["incidents"]
    assert (incident["value"], incident["target"], incident["link"]) == (0.6, 1, f"{server.url}/#/incidents/1")
    assert incident["blame"][0]["value"] == "4.2.0" and len(incident["examples"]) == 3
    assert b"grace" not in sink.requests[0].body
    assert server.sql("SELECT name, value FROM monitor.blame") == [{"name": "app_version", "value": "4.2.0"}]


def test_a_page_outlives_a_crash_and_is_not_sent_twice(orders, sink):
    server = orders.serve(
        "--webhook", f"http://127.0.0.1:{free_port()}", window="1 hour", config={**QUICK, "checkpoint_interval": "1s"}
    )
    orders.release_a_fault()
    server.wait_for(lambda: (server.value("SELECT attempts FROM notifications") or 0) >= 4, "the retries")
    server.kill()
    server.command[server.command.index("--webhook") + 1] = sink.url
    server.start()
    wait_until_equal(lambda: told(sink, "kind"), ["firing"])
    stays(lambda: told(sink, "kind"), ["firing"], seconds=3)
    server.kill()
    server.start()
    server.wait_for_status("orders", "amount.type", "breached")
    stays(lambda: told(sink, "kind"), ["firing"], seconds=3)
    assert server.sql("SELECT id, status FROM incidents") == [{"id": 1, "status": "open"}]


def test_a_broker_outage_is_one_page(stipule, broker, sink):
    names = [broker.create_topic() for _ in range(3)]
    for name in names:
        stipule.write(f"contracts/{name}.yaml", f"name: {name}\nschema: [{{name: id, type: int}}]")
    config = {**QUICK, "source": {"stalled_after": "5s"}}
    server = stipule.serve(
        stipule.folder / "contracts", "--brokers", broker.address, "--webhook", sink.url, config=config
    )
    for name in names:
        server.wait_for_status(name, "source.readable", "ok")
    broker.kill()
    wait_until_equal(lambda: told(sink, "contract"), [None])
    assert "3 of 3 contracts" in told(sink, "title")[0]
    broker.start()
    for name in names:
        server.wait_for_status(name, "source.readable", "ok")
    stays(lambda: told(sink, "contract"), [None], seconds=2)


def test_the_on_call_commands(stipule, orders, sink):
    server = orders.serve("--webhook", sink.url, window="1 hour")

    def run(*arguments, status=0):
        done = stipule.run(*arguments, "--url", server.url)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    run("status", "orders")
    assert "did you mean `orders`" in run("status", "order", status=2)
    assert "did you mean `amount.type`" in run("silence", "orders", "amount.typ", "--for=1h", "--reason=x", status=2)
    run("silence", "orders", "amount.*", "--for", "1h", "--reason", "a known backfill")
    assert "a known backfill" in run("silence")

    orders.release_a_fault()
    wait_for(lambda: "amount.type" in run("incidents"), "the incident")
    assert "amount.type" in run("status", status=1)
    stays(lambda: told(sink, "kind"), [], seconds=2)
    run("silence", "--end", "1")
    wait_until_equal(lambda: told(sink, "kind"), ["firing"])

    assert "app_version = 4.2.0" in run("incidents", "1")
    assert "no incident 2" in run("ack", "2", status=2)
    run("ack", "1", "--by", "ada")
    (incident,) = json.loads(run("incidents", "--format", "json"))["incidents"]
    assert incident["acknowledged_by"] == "ada"
    wait_until_equal(lambda: server.value("SELECT status FROM incidents"), "acknowledged")


def test_backtest_replays_a_topic_and_sends_nothing(stipule, broker, sink):
    topic, start = broker.create_topic(partitions=3), 1_772_359_200
    producer = broker.producer()
    for minute in [*range(30), *range(60, 90)]:
        producer.produce(topic, GOOD, partition=minute % 2, timestamp=(start + 60 * minute) * 1000)
    assert producer.flush(60) == 0
    contract = stipule.write(
        "c.yaml",
        f"name: {topic}\nschema: [{{name: amount, type: double}}]\nunknown_fields: allow\nsla: {{freshness: 10m}}",
    )
    config = stipule.config({"receivers": [{"name": "hook", "webhook": {"url": sink.url}}]})
    done = stipule.run(
        "backtest", contract, "--brokers", broker.address, "--from=earliest", "--config", config, "--format=json"
    )
    assert done.returncode == 1, done.stderr
    report = json.loads(done.stdout)
    assert [(it["slo"], it["started_at"]) for it in report["incidents"]] == [("sla.freshness", "2026-03-01T10:39:00Z")]
    assert [(it["kind"], it["receiver"]) for it in report["notifications"]] == [
        ("firing", "hook"),
        ("resolved", "hook"),
    ]
    assert sink.requests == []


class Mailbox:
    """Takes mail for all but one address, and asks the first sender to try again."""

    def __init__(self):
        self.mails, self.is_busy = [], True

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address == "gone@example.org":
            return "550 no such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.mails.append((envelope.rcpt_tos, email.message_from_bytes(envelope.content, policy=email.policy.default)))
        return "250 OK"

    async def handle_MAIL(self, server, session, envelope, address, options):
        was_busy, self.is_busy = self.is_busy, False
        envelope.mail_from = address
        return "451 try again" if was_busy else "250 OK"


def test_mail_over_starttls_with_a_password(orders, broker, monkeypatch):
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(broker.certificates.certificate, broker.certificates.key)
    monkeypatch.setenv("SSL_CERT_FILE", str(broker.certificates.authority))

    def authenticator(server, session, envelope, mechanism, given):
        return AuthResult(success=(given.login, given.password) == (b"stipule", b"hunter2"), handled=False)

    mailbox, port = Mailbox(), free_port()
    security = {"tls_context": tls, "require_starttls": True, "auth_required": True, "authenticator": authenticator}
    smtp = Controller(mailbox, hostname="127.0.0.1", port=port, **security)
    smtp.start()
    try:
        addresses = {"from": "stipule@example.org", "to": ["gone@example.org", "shop@example.org"]}
        account = {"host": "127.0.0.1", "port": port, "username": "stipule", "password": "hunter2"}
        server = orders.serve(config={**QUICK, "receivers": [{"name": "mail", "email": account | addresses}]})
        orders.release_a_fault()
        wait_until_equal(lambda: [to for to, _ in mailbox.mails], [["shop@example.org"]] * 2)
    finally:
        smtp.stop()
    firing, resolved = (mail for _, mail in mailbox.mails)
    assert firing["Subject"].startswith("[critical] orders: amount.type") and resolved["Subject"].startswith(
        "[resolved]"
    )
    assert firing["Bcc"] is None and "\nBcc" not in firing.get_content()
    assert "<!channel>" in firing.get_content() and "app_version = 4.2.0" in firing.get_content()
    assert "hunter2" not in server.output()


@pytest.mark.parametrize("hello", [None, "stipule.example.com"])
def test_the_mail_greeting_is_a_full_name(stipule, hello):
    greetings = []

    class Greeted:
        async def handle_DATA(self, server, session, envelope):
            greetings.append(session.host_name)
            return "250 OK"

    account = {"host": "127.0.0.1", "port": free_port(), "tls": "none", "from": "a@example.org", "to": "b@example.org"}
    config = {"receivers": [{"name": "mail", "email": account | ({"hello": hello} if hello else {})}]}
    contract = stipule.write("orders.yaml", CONTRACT.format(topic="orders", window="1m"))
    smtp = Controller(Greeted(), hostname="127.0.0.1", port=account["port"])
    smtp.start()
    try:
        done = stipule.run("notify", "--test", contract, "--config", stipule.config(config), "--hold", "1s")
    finally:
        smtp.stop()
    machine = socket.gethostname()
    is_full = "." in machine and not machine.startswith("localhost")
    assert set(greetings) == {hello or (machine if is_full else "example.org")}, done.stderr


def test_the_recipe_opens_and_closes_an_alert_in_jira_service_management(stipule, sink, tmp_path):
    recipe = (REPOSITORY / "deploy/prometheus/alertmanager-opsgenie.yaml").read_text()
    config = yaml.safe_load(re.sub(r"https://[^/]+", sink.url, recipe))
    config["global"]["opsgenie_api_key_file"] = str(stipule.write("key", "the-key"))
    config["route"] |= {"group_wait": "0s", "group_interval": "1s"}
    contract = stipule.write("orders.yaml", CONTRACT.format(topic="orders", window="1m"))
    with Alertmanager(tmp_path / "alertmanager", "", config) as alertmanager:
        receivers = [{"name": "alertmanager", "alertmanager": {"url": alertmanager.url}}]
        stipule.run("notify", "--test", contract, "--config", stipule.config({"receivers": receivers}), "--hold", "3s")
        wait_for(lambda: len(sink.requests) >= 2, "the alert and its end")
    opened, closed = sink.requests
    alert = opened.json()
    assert (opened.path, opened.headers["authorization"]) == ("/jsm/ops/integration/v2/alerts", "GenieKey the-key")
    assert 0 < len(alert["message"]) <= 130 and alert["priority"] == "P1" and alert["description"].strip()
    assert alert["tags"] == ["stipule", "orders", "shop"]
    assert closed.path == f"{opened.path}/{alert['alias']}/close?identifierType=alias"


def test_notify_sends_a_sample_down_a_route(stipule, sink, alertmanager):
    with Sink() as pagerduty:
        receivers = [
            {"name": "pager", "pagerduty": {"routing_key": "key", "url": pagerduty.url}},
            {"name": "alertmanager", "alertmanager": {"url": alertmanager.url}},
            {"name": "dead", "webhook": {"url": f"http://127.0.0.1:{free_port()}/hunter2"}},
        ]
        config = stipule.config(
            {"receivers": receivers, "routes": [{"oncall": "@shop", "to": ["pager", "alertmanager"]}]}
        )
        contract = stipule.write("orders.yaml", CONTRACT.format(topic="orders", window="1m"))
        done = stipule.run("notify", "--test", contract, "--config", config, "--hold", "4s")
        assert done.returncode == 0, done.stdout + done.stderr
        assert told(pagerduty, "event_action") == ["trigger", "resolve"]
        wait_for(lambda: told(sink, "status")[:1] == ["firing"], "the sample to pass through Alertmanager")

    done = stipule.run("notify", "--test", "--receiver", "dead", "--config", config)
    assert done.returncode == 1 and "cannot reach" in done.stdout and "hunter2" not in done.stdout + done.stderr
