"""Finds reloads of spilled registers that some path reaches without a store.

ptxas 13.0 and 13.5 can spill a variable in only one branch of an `if` and reload it after both.
The kernel then computes with whatever the slot held, and no sanitizer objects.
"""

import re
import subprocess
import tempfile

_INSTRUCTION = re.compile(r"\s*/\*\w+\*/\s+(?P<guard>@\S+\s+)?(?P<text>[^;]*);")
_SLOT = re.compile(r"(?P<kind>LDL|STL)(?P<suffixes>[.\w]*) [^\[]*\[R1(?:\+(?P<offset>0x\w+))?\]")
_LABEL = r"[.$][.$\w]+"


def disassemble(cubin):
    from cuda import pathfinder

    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        command = [pathfinder.find_nvidia_binary_utility("nvdisasm"), "--print-code", file.name]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def unstored_in_module(cubin, report):
    """For what `nvrtc.compile_module` returns."""
    if not re.search(r"[1-9]\d* bytes spill loads", report):
        return []
    functions = disassemble(cubin).split(".section\t.text.")[1:]
    return [reload for function in functions for reload in unstored_reloads(function)]


def unstored_reloads(listing):
    """The suspect instructions of one function. A wide reload may take unused words along."""
    texts, successors = _control_flow(listing)
    stored, pending = {0: frozenset()}, [0]
    while pending:
        index = pending.pop()
        after = stored[index] | _words(texts[index], "STL")
        for successor in successors[index]:
            on_every_path = stored.get(successor, after) & after
            if stored.get(successor) != on_every_path:
                stored[successor] = on_every_path
                pending.append(successor)
    reloads = ((index, _words(texts[index], "LDL")) for index in sorted(stored))
    exempt = _predicate_words(listing)
    return [
        texts[index] for index, words in reloads if words and not words & (stored[index] | exempt)
    ]


def _predicate_words(listing):
    """Spilled predicates are often reloaded before their first store, with no harm done."""
    holders, words = set(), set()
    for instruction in filter(None, map(_INSTRUCTION.match, listing.splitlines())):
        guard, text = instruction.group("guard", "text")
        register = re.search(r" (R\d+)\b|$", text)[1]
        if text.startswith("P2R") or (guard and text.startswith("LOP3") and "0xfc," in text):
            holders.add(register)
        elif not text.startswith("STL"):
            holders.discard(register)
        elif register in holders:
            words |= _words(text, "STL")
    return words


def _words(text, kind):
    """The offsets in the stack frame that an instruction of this kind touches."""
    slot = _SLOT.match(text)
    if not slot or slot["kind"] != kind:
        return frozenset()
    size = 16 if ".128" in slot["suffixes"] else 8 if ".64" in slot["suffixes"] else 4
    first = int(slot["offset"] or "0", 16)
    return frozenset(range(first, first + size, 4))


def _control_flow(listing):
    instructions, places = [], {}
    for line in listing.splitlines():
        if label := re.match(f"({_LABEL}):", line):
            places[label[1]] = len(instructions)
        elif instruction := _INSTRUCTION.match(line):
            instructions.append(instruction)

    def successors(index):
        guard, text = instructions[index].group("guard", "text")
        name = re.match(r"\w+", text)[0]
        labels = re.findall(_LABEL, text) if name in ("BRA", "BRX", "CALL") else []
        # A branch can also carry its condition as an operand.
        is_conditional = guard or (name == "BRA" and "," in text)
        goes_on = is_conditional or name not in ("BRA", "BRX", "EXIT", "RET", "BPT")
        following = [places[x] for x in labels if x in places] + [index + 1] * bool(goes_on)
        return [k for k in following if k < len(instructions)]

    return [x["text"] for x in instructions], list(map(successors, range(len(instructions))))
