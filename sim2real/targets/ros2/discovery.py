"""Where DDS looks for the robot: the domain, and Cyclone DDS's configuration."""

import os
from collections.abc import Sequence
from typing import Literal, TypeAlias
from xml.sax.saxutils import quoteattr

from sim2real.errors import require

Range: TypeAlias = Literal["subnet", "peers", "loopback"]

LAST_DOMAIN = 232

_LOOPBACK = '<Interfaces><NetworkInterface address="127.0.0.1"/></Interfaces>'
_UNICAST = "<AllowMulticast>false</AllowMulticast>"

# Without multicast, processes find each other by trying the ports of the first indices. A killed
# process counts as present until its lease is over.
_DISCOVERY = (
    "<ParticipantIndex>auto</ParticipantIndex><MaxAutoParticipantIndex>60</MaxAutoParticipantIndex>"
    "<LeaseDuration>3 s</LeaseDuration>"
)
# Closing waits so long for the acknowledgement of a reliable message.
_INTERNAL = "<Internal><WriterLingerDuration>250 ms</WriterLingerDuration></Internal>"
# Types match by name, as in ROS. What RTI, eProsima and Eclipse add to that varies by release.
_BY_NAME = "<IgnoreTypeInformation>1.1,1.15,1.16</IgnoreTypeInformation>"


def ros_domain() -> int:
    """The domain that ROS would use in this process."""
    text = os.environ.get("ROS_DOMAIN_ID", "").strip() or "0"
    require(
        text.isdecimal() and int(text) <= LAST_DOMAIN,
        f"ROS_DOMAIN_ID must be 0 to {LAST_DOMAIN}, not {text!r}. Mend it, or set domain.",
    )
    return int(text)


def configuration(reach: Range | None, peers: Sequence[str] | None, rehearsal: bool) -> str:
    """Cyclone DDS's XML for these options of `Ros2`. What is None comes from ROS's variables."""
    reach = "loopback" if rehearsal else reach or _ros_range()
    if reach == "loopback":
        general, peers, own = _LOOPBACK + _UNICAST, ["127.0.0.1"], ""
    else:
        if peers is None:
            peers = os.environ.get("ROS_STATIC_PEERS", "").replace(";", " ").split()
        general, peers = (_UNICAST, ["localhost", *peers]) if reach == "peers" else ("", peers)
        own = os.environ.get("CYCLONEDDS_URI", "")
    listed = "".join(f"<Peer Address={quoteattr(peer)}/>" for peer in peers)
    # DDS ignores a process of another tag, and ROS sets none.
    tag = "<Tag>sim2real-rehearsal</Tag>" if rehearsal else ""
    return (
        f"<CycloneDDS><Domain><General>{general}</General><Discovery>{_DISCOVERY}{tag}"
        f"<Peers>{listed}</Peers></Discovery>{_INTERNAL}"
        f"<Compatibility>{_BY_NAME}</Compatibility></Domain></CycloneDDS>,{own}"
    ).removesuffix(",")


def _ros_range() -> Range:
    if os.environ.get("ROS_LOCALHOST_ONLY") == "1":
        return "loopback"
    wanted = os.environ.get("ROS_AUTOMATIC_DISCOVERY_RANGE") or "SUBNET"
    if wanted == "OFF":
        return "loopback"
    return "subnet" if wanted in ("SUBNET", "SYSTEM_DEFAULT") else "peers"
