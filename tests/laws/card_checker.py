"""The laws' judge of shared GPUs. It tries everything, and shares no code with the scheduler.

A `held` is a list of (pod, node name, devices).
"""

from itertools import combinations, product

from tephra_events import Device
from tests.support.cards import CORES, GEOMETRIES, MEMORY, NUMBER, PERCENT
from tests.support.model import job_of

EXCLUSIVE = {"tenant": "alone"}


def _with_devices(model, placed):
    def devices(pod):
        return pod.devices if pod.node else (model.binds.get(pod.key) or model.reservations[pod.key]).devices

    return [(pod, node, devices(pod)) for pod, node in placed]


def now(model):
    return _with_devices(model, model.now())


def later(model, gone=()):
    keys = {pod.key for pod in gone}
    return _with_devices(model, [(pod, node) for pod, node in model.later() if pod.key not in keys])


def is_cut(model, card):
    return card.mig and "A100" in card.type and bool(model.objects.get("ConfigMap"))


def instance_size(name):
    group, _, position = name.partition("-")
    return GEOMETRIES[group][int(position)]


def memory_taken(model, node, devices):
    cut = {card.name for card in model.nodes[node].vgpu_cards if is_cut(model, card)} if node in model.nodes else ()
    return sum(instance_size(one.instance) if one.instance and one.device in cut else one.memory for one in devices)


def memory_wanted(limits, card):
    return card.memory * limits[PERCENT] // 100 if PERCENT in limits else limits.get(MEMORY, card.memory)


def suits(model, pod, card):
    rules, kind = pod.constraints, card.type.lower()
    if rules.card_mode and (rules.card_mode == "mig") != is_cut(model, card):
        return False
    if rules.card_types:
        return card.healthy and any(text.lower() in kind for text in rules.card_types)
    return card.healthy and not any(text.lower() in kind for text in rules.avoided_card_types)


def may_join(model, pod, card, others):
    if pod.constraints.card_spread and any(job_of(other) == job_of(pod) for other in others):
        return False
    alone = [one for one in (pod, *others) if EXCLUSIVE.items() <= one.labels.items()]
    return is_cut(model, card) or pod not in alone or len(alone) == 1


def has_room(model, card, device, present):
    cores = sum(one.cores for one in present)
    if len(present) >= card.shares or cores + max(device.cores, 1) > 100 or (device.cores == 100 and present):
        return False
    if not is_cut(model, card):
        return not device.instance and sum(one.memory for one in present) + device.memory <= card.memory
    if not device.instance or instance_size(device.instance) < device.memory:
        return False
    group = device.instance.partition("-")[0]
    return all(one.instance != device.instance and one.instance.partition("-")[0] == group for one in present)


def is_legal(model, pod, node, devices, held):
    """Whether these are the devices that the pod asks for, and the node can give them beside those that are held."""
    cards, here = {card.name: card for card in model.nodes[node].vgpu_cards}, [h for h in held if h[1] == node]
    if sum(one.requests["cpu"] for one in (pod, *(h[0] for h in here))) > model.nodes[node].allocatable["cpu"]:
        return False
    for container in pod.containers:
        own = [device.device for device in devices if device.position == container.position]
        if not len(own) == len(set(own)) == container.limits[NUMBER]:
            return False
    for index, device in enumerate(devices):
        card, limits = cards[device.device], pod.containers[device.position].limits
        there = [(other, one) for other, _, theirs in here for one in theirs if one.device == card.name]
        present = [one for _, one in there] + [one for one in devices[:index] if one.device == card.name]
        is_asked = (device.memory, device.cores) == (memory_wanted(limits, card), limits.get(CORES, 0))
        if not (is_asked and suits(model, pod, card) and has_room(model, card, device, present)):
            return False
        # Law 7: a reserved pod that asks for no cores still needs a card that has some left.
        awaited = any(not (one.cores or model.place_of(other)) for other, one in there)
        if awaited and sum(one.cores for one in (device, *present)) == 100:
            return False
        if not may_join(model, pod, card, [other for other, _ in there]):
            return False
    return True


def _instance_for(card, memory, present):
    """Volcano's rule: the card's own geometry or the first that is large enough, and in it the smallest."""
    used = [one.instance for one in present if one.device == card.name]
    for group in [used[0].partition("-")[0]] if used else GEOMETRIES:
        free = [(size, f"{group}-{i}") for i, size in enumerate(GEOMETRIES.get(group, ())) if size >= memory]
        if free := [pair for pair in free if pair[1] not in used]:
            return min(free)[1]
    return ""


def choices(model, pod, node, held):
    cards = model.nodes[node].vgpu_cards
    for chosen in product(*(combinations(cards, container.limits[NUMBER]) for container in pod.containers)):
        present, devices = [one for _, name, theirs in held if name == node for one in theirs], []
        for container, own in zip(pod.containers, chosen, strict=True):
            for card in own:
                memory, cores = memory_wanted(container.limits, card), container.limits.get(CORES, 0)
                instance = _instance_for(card, memory, present + devices) if is_cut(model, card) else ""
                devices.append(
                    Device(device=card.name, position=container.position, memory=memory, cores=cores, instance=instance)
                )
        if is_legal(model, pod, node, devices, held):
            yield tuple(devices)


def can_place(model, pods, held):
    """In this order, on any nodes and cards."""
    if not pods:
        return True
    nodes = (name for name, node in model.nodes.items() if node.ready and not node.cordoned)
    return any(
        can_place(model, pods[1:], [*held, (pods[0], node, devices)])
        for node in nodes
        for devices in choices(model, pods[0], node, held)
    )
