"""Delays and queues counted from plain `sumo`'s trajectories, with no code of the product's measurement."""

import subprocess
import xml.etree.ElementTree as ET
from collections import defaultdict
from itertools import pairwise

import sumolib

from graphtsc.adapters.sumo.tools import get_binary_path

QUEUED_SPEED_MPS = 5 / 3.6


def count_trajectories(config, seed, directory):
    """Returns the network's mean delay, each movement's list of delays, and each lane's back of queue by second.

    A vehicle's delay at a movement is its time loss on the approach edge and in the junction, with any wait to enter.
    """
    fcd, trips, routes = (directory / name for name in ("fcd.csv", "trips.xml", "routes.xml"))
    command = [get_binary_path("sumo"), "-c", config, "--seed", seed, "--no-step-log", "-W", "--precision", 4]
    command += ["--fcd-output", fcd, "--fcd-output.attributes", "speed,lane,pos", "--tripinfo-output", trips]
    command += ["--tripinfo-output.write-unfinished", "--tripinfo-output.write-undeparted"]
    command += ["--vehroute-output", routes, "--vehroute-output.write-unfinished", "--vehroute-output.last-route"]
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
    net_file = config.parent / ET.parse(config).find(".//net-file").get("value")
    net = sumolib.net.readNet(str(net_file), withInternal=True)
    lanes = {lane.getID(): lane for edge in net.getEdges() for lane in edge.getLanes()}
    trip_by_id = {trip.get("id"): trip.attrib for trip in ET.parse(trips).iter("tripinfo")}
    losses_s, last_edges, queues_m = defaultdict(float), {}, defaultdict(dict)
    header, *rows = (line.split(";") for line in fcd.read_text().splitlines())
    columns = [
        header.index(name) for name in ("timestep_time", "vehicle_id", "vehicle_lane", "vehicle_speed", "vehicle_pos")
    ]
    for time_s, name, lane_id, speed, position_m in ([row[index] for index in columns] for row in rows if row[1]):
        lane = lanes[lane_id]
        if not lane_id.startswith(":"):
            last_edges[name] = lane.getEdge().getID()
        losses_s[name, last_edges[name]] += 1 - float(speed) / lane.getSpeed() / float(trip_by_id[name]["speedFactor"])
        if float(speed) < QUEUED_SPEED_MPS and float(time_s) > float(trip_by_id[name]["depart"]):
            queue_m, second = lane.getLength() - float(position_m) + 5, int(float(time_s))
            queues_m[lane_id][second] = max(queues_m[lane_id].get(second, 0), queue_m)
    delays_s = defaultdict(list)
    for vehicle in ET.parse(routes).iter("vehicle"):
        name = vehicle.get("id")
        for index, (edge, target) in enumerate(pairwise(vehicle.find("route").get("edges").split())):
            if (name, edge) in losses_s:
                waited_s = 0 if index else float(trip_by_id[name]["departDelay"])
                delays_s[edge, target].append(losses_s[name, edge] + waited_s)
    total_s = sum(float(trip["timeLoss"]) + float(trip["departDelay"]) for trip in trip_by_id.values())
    return total_s / len(trip_by_id), delays_s, queues_m
