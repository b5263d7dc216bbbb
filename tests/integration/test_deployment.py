"""The sample files in deploy/, and the docs that must agree with the code."""

import json
import shutil
import subprocess
from dataclasses import fields, replace
from pathlib import Path

import pytest

from graphtsc.adapters.mqtt.client import BrokerAddress, MqttClient
from graphtsc.adapters.mqtt.protocol import Command, Report
from graphtsc.adapters.sql.schema import metadata
from graphtsc.networks.errors import TwinError
from graphtsc.optimizer.settings import SearchSettings
from graphtsc.twin.settings import Settings, load_settings
from tests.servers import Mosquitto
from tests.support import wait_until

ROOT = Path(__file__).parents[2]


@pytest.fixture
def secured_broker():
    broker = Mosquitto()
    directory, sample = broker.directory, (ROOT / "deploy/mosquitto.conf").read_text()
    broker.config = (
        sample.replace("8883", str(broker.port))
        .replace("/etc/mosquitto/graphtsc", str(directory))
        .replace("/var/lib/mosquitto", str(directory))
    )
    shutil.copy(ROOT / "deploy/acl", directory)
    (directory / "passwords").write_text("twin:one\ndetectors:two\ncontrollers:three\nagent:four\ncabinets:five\n")
    certificate = "openssl req -x509 -newkey rsa:2048 -nodes -keyout server.key -out server.crt -subj /CN=broker"
    for command in (f"{certificate} -addext subjectAltName=IP:127.0.0.1", "mosquitto_passwd -U passwords"):
        subprocess.run(command.split(), cwd=directory, check=True, capture_output=True)
    with broker:
        yield BrokerAddress.from_url(f"mqtts://twin:one@127.0.0.1:{broker.port}", None, None, directory / "server.crt")


def test_broker_certificate_and_client_password_are_verified(secured_broker):
    with pytest.raises(TwinError, match="certificate"):
        MqttClient(replace(secured_broker, ca_file=None))
    with pytest.raises(TwinError, match="Not authorized"):
        MqttClient(replace(secured_broker, password="wrong"))


def test_acl_allows_only_the_daemon_to_publish_plans(secured_broker):
    controllers = replace(secured_broker, username="controllers", password="three")
    detectors = replace(secured_broker, username="detectors", password="two")
    with (
        MqttClient(controllers, ["graphtsc/s/plans/#"]) as controller,
        MqttClient(detectors) as detector,
        MqttClient(secured_broker) as twin,
    ):
        detector.publish_message("graphtsc/s/plans/a", b"from a detector")
        detector.wait_for_publish()
        twin.publish_message("graphtsc/s/plans/a", b"from the daemon")
        messages = wait_until(lambda: controller.receive_messages(0.1))
        assert [message.payload for message in messages] == [b"from the daemon"]


def test_acl_allows_only_the_field_agent_to_publish_states(secured_broker):
    cabinets = replace(secured_broker, username="cabinets", password="five")
    with (
        MqttClient(cabinets, ["graphtsc/s/states/#"]) as cabinet,
        MqttClient(cabinets) as other_cabinet,
        MqttClient(replace(secured_broker, username="agent", password="four")) as agent,
    ):
        other_cabinet.publish_message("graphtsc/s/states/a", b"from a cabinet")
        other_cabinet.wait_for_publish()
        agent.publish_message("graphtsc/s/states/a", b"from the agent")
        assert [message.payload for message in wait_until(lambda: cabinet.receive_messages(0.1))] == [b"from the agent"]


def test_sample_settings_select_shadow_mode_and_tls():
    shutil.copy(ROOT / "deploy/graphtsc.toml", ".")
    assert (load_settings().mode, load_settings().get_broker_address().tls) == ("shadow", True)


def test_published_schemas_equal_the_protocol_models():
    for message in (Command, Report):
        published = json.loads((ROOT / f"docs/schemas/{message.__name__.lower()}.json").read_text())
        assert published == message.model_json_schema()


def test_every_setting_table_and_column_is_documented():
    settings, schema = ((ROOT / "docs" / name).read_text() for name in ("configuration.md", "schema.md"))
    setting_names = [*Settings.model_fields, *(field.name for field in fields(SearchSettings))]
    assert [name for name in setting_names if f"`{name}`" not in settings] == []
    names = {name for table in metadata.tables.values() for name in (table.name, *table.columns.keys())}
    assert [name for name in names if f"`{name}`" not in schema] == []
