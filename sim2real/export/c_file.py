"""The C file around a control step's statements: its manual, declarations and guard."""

import re
import textwrap
from collections.abc import Iterator, Mapping
from typing import Any

from sim2real.export.c_code import initializer, number, statements
from sim2real.export.description import Description, Port
from sim2real.export.tape import ExportTape
from sim2real.version import __version__

MARK = b"/* A policy exported by sim2real"
_FILE = """\
{mark} {version}. Exporting again replaces this file.
 *
 * It is C99, needs only <math.h> (link with -lm), and allocates nothing. Include it in one source
 * file. Others may include it too, after #define POLICY_DECLARATIONS_ONLY.
 *
 *     policy_state state;
 *     policy_reset(&state);    (before each episode)
 *     status = policy_step(&state, {arguments});    (at {rate:g} Hz)
 *
{manual}
 */
#ifndef POLICY_DECLARED
#define POLICY_DECLARED

{macros}

enum {{ POLICY_OK = 0, POLICY_BAD_INPUT = 1, POLICY_BAD_RESULT = 2{further} }};

typedef struct {{
    int status;
{fields}}} policy_state;

#ifdef __cplusplus
extern "C" {{
#endif
void policy_reset(policy_state *state);
{signature};
#ifdef __cplusplus
}}
#endif
#endif

#if !defined(POLICY_DECLARATIONS_ONLY) && !defined(POLICY_DEFINED)
#define POLICY_DEFINED
#include <math.h>

#if defined(__FAST_MATH__) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error "-ffast-math and -ffinite-math-only remove the guard against NaN. Compile without them."
#endif

static void policy_copy(double *to, const double *from, long count)
{{
    for (long i = 0; i < count; i++) to[i] = from[i];
}}

static int policy_finite(const double *values, long count)
{{
    for (long i = 0; i < count; i++)
        if (!isfinite(values[i])) return 0;
    return 1;
}}

static int policy_fault(policy_state *state, int status, {results})
{{
    if (state->status == POLICY_OK) state->status = status;
{fault}
    return state->status;
}}

void policy_reset(policy_state *state)
{{
{reset}
}}

{signature}
{{
{step}
    return POLICY_OK;
}}
#endif
"""

_STATUS = (
    "policy_step returns POLICY_OK, POLICY_BAD_INPUT if a value that it was given is NaN or "
    "infinite, or POLICY_BAD_RESULT if one that it computed is. The fault stays until "
    "policy_reset. End the episode then. "
)
_BEYOND = "The same goes for POLICY_BEYOND_LIMIT, once a state limit has been left. "
_SAFE = (
    'Meanwhile it gives the safe commands; where that is "hold" or "stop" it repeats the last one, '
    'and for "stop" you must stop the robot yourself.'
)
_UNKNOWN_SAFE = "Meanwhile it leaves action as it is, and you must make the robot safe yourself."


def quoted(text: str) -> str:
    """A string literal that may also stand in a comment: ASCII, with no trigraph, `/*` or `*/`."""
    special = rb'[^ -~]|["\\?]|\*(?=/)|(?<=/)\*'
    escaped = re.sub(special, lambda m: b"\\%03o" % m[0][0], text.encode(errors="replace"))
    return f'"{escaped.decode()}"'


def render(tape: ExportTape, about: Description) -> bytes:
    """The C99 source of a recorded step."""
    ports = {**about["inputs"], **about["outputs"]}
    sizes = {name: each["size"] for name, each in ports.items() if "names" in each}
    given = [name for name in sizes if name in tape.inputs]
    results = [name for name in sizes if name in tape.outputs]
    commands = ports["command"]["limits"] if "command" in ports else []

    fields, reset = {}, ["state->status = POLICY_OK;"]
    lines, arrays = statements(tape)
    if beyond := arrays.pop("beyond", None):
        fault = f"policy_fault(state, POLICY_BEYOND_LIMIT, {', '.join(results)})"
        lines.append(f"if ({beyond}[0] != 0.0) return {fault};")
    stores = [f"policy_copy({name}, {arrays[name]}, {sizes[name]});" for name in results]
    if commands:
        fields["command"], initial = len(commands), initializer(a["initial"] for a in commands)
        reset.insert(0, f"static const double initial[] = {initial};")
        reset.append(f"policy_copy(state->command, initial, {len(commands)});")
        stores.append(f"policy_copy(state->command, command, {len(commands)});")
    if "state" in ports:
        size = fields["memory"] = ports["state"]["size"]
        reset.append(f"for (long i = 0; i < {size}; i++) state->memory[i] = 0.0;")
        # By way of a copy, since the next state may be a view of the present one.
        lines += [f"double next[{size}];", f"policy_copy(next, {arrays['next_state']}, {size});"]
        stores.append(f"policy_copy(state->memory, next, {size});")

    def guard(status: str, checked: Mapping[str, str], *others: str) -> list[str]:
        tests = [f"!policy_finite({array}, {ports[k]['size']})" for k, array in checked.items()]
        return [
            f"if ({' || '.join([*others, *tests])})",
            f"    return policy_fault(state, {status}, {', '.join(results)});",
        ]

    step = guard("POLICY_BAD_INPUT", {name: name for name in given}, "state->status != POLICY_OK")
    step += [*lines, *guard("POLICY_BAD_RESULT", arrays), *stores]
    parameters = [f"{'const ' * (k in given)}double {k}[POLICY_{k.upper()}_SIZE]" for k in sizes]
    return _FILE.format(
        mark=MARK.decode(),
        version=__version__,
        rate=about["rate"],
        further=", POLICY_BEYOND_LIMIT = 3" if beyond else "",
        arguments=", ".join(sizes),
        manual="\n".join(f" * {line}".rstrip() for line in _manual(about, sizes, bool(beyond))),
        macros="\n".join(_macros(about["rate"], {name: ports[name] for name in sizes})),
        fields="".join(f"    double {name}[{size}];\n" for name, size in fields.items()),
        signature=",\n    ".join(["int policy_step(policy_state *state", *parameters]) + ")",
        results=", ".join(f"double *{name}" for name in results),
        fault=_indented(list(_safe(commands)) or ["(void)action;"]),
        reset=_indented(reset),
        step=_indented(step),
    ).encode()


def _safe(commands: list[dict[str, Any]]) -> Iterator[str]:
    for k, each in enumerate(commands):
        safe = f"state->command[{k}]" if isinstance(each["safe"], str) else number(each["safe"])
        yield f"command[{k}] = {safe};"
        yield f"action[{k}] = {'0.0' if each['increment'] else f'command[{k}]'};"


def _indented(lines: list[str]) -> str:
    return "\n".join(f"    {line}" for line in lines)


def _macros(rate: float, ports: Mapping[str, Port]) -> Iterator[str]:
    yield f"#define POLICY_RATE {number(rate)}"
    for name, port in ports.items():
        yield f"#define POLICY_{name.upper()}_SIZE {port['size']}"
        for key in ("names", "units"):
            texts = ", \\\n    ".join(map(quoted, port[key])) or '""'
            yield f"#define POLICY_{name.upper()}_{key.upper()} {{{texts}}}"


def _manual(about: Description, shown: Mapping[str, int], limited: bool) -> Iterator[str]:
    for name in shown:
        port = about["inputs"].get(name) or about["outputs"][name]
        yield from textwrap.wrap(f"{name}: {port['meaning']}", 96)
        for k, (entry, unit) in enumerate(zip(port["names"], port["units"], strict=True)):
            limits = port["limits"][k] if "limits" in port else {}
            notes = [f"{key} {value}" for key, value in limits.items() if value is not None]
            label = f"  [{k}] {quoted(entry)}" + f" in {quoted(unit)}" * bool(unit)
            yield ", ".join([label, *notes])
        yield ""
    safe = _SAFE if "command" in shown else _UNKNOWN_SAFE
    yield from textwrap.wrap(_STATUS + _BEYOND * limited + safe, 96)
    if "rules" in about:
        yield from _listed("Included:", about["rules"])
    yield from _listed("Not included:", about["left_out"])


def _listed(heading: str, sentences: list[str]) -> Iterator[str]:
    yield from ("", heading)
    for sentence in sentences:
        yield from textwrap.wrap(
            quoted(sentence)[1:-1], 96, initial_indent="  - ", subsequent_indent="    "
        )
