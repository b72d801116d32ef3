"""Drawing the top level of a program: the model, its hooks, and passes with changes between them."""

from __future__ import annotations

from hookmatrix_cell.programs import model, tree
from hookmatrix_cell.programs.generation import bodies
from hookmatrix_cell.programs.generation.bodies import Body
from hookmatrix_cell.programs.generation.draft import Draft
from hookmatrix_cell.programs.generation.hooks import Hooker
from hookmatrix_cell.programs.generation.modules import draw_layer
from hookmatrix_cell.programs.model import Input, Op, Statement


def draw_steps(draft: Draft) -> list[Statement]:
    return _Steps(draft).draw()


class _Steps:
    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self.compiles = draft.compiles
        depth = draft.pick((0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 2))
        if draft.recomputes_hooks and draft.chance(70):
            depth = max(depth, 1)  # only a child is recomputed
        self.layer = draw_layer(draft, depth)
        self.modules = tree.layers_below(draft.classes, "net", self.layer)
        self.hooker = Hooker(draft, self.modules)
        self.steps: list[Statement] = [model.Create("net", self.layer)]
        self.roots = ["net"]
        self.compiled: set[str] = set()
        self.frozen = self.hooker.frozen
        self.duplicates: set[str] = set()
        """Weights that are the same tensor as another."""
        wants_optimizer = "optimizer" in draft.chosen or set(draft.kinds) & set(model.STEP_HOOKS)
        self.has_optimizer = bool(wants_optimizer and self.hooker.weighted)
        self.saves_state = bool(set(draft.kinds) & set(model.STATE_HOOKS))

    def draw(self) -> list[Statement]:
        draft = self.draft
        if not self.saves_state:
            self._share()
        if self.has_optimizer:
            self.steps.append(model.MakeOptimizer("net"))
        if "second_instance" in draft.chosen:
            self._add_root(model.Create("other", self.layer))
        for kind in draft.kinds:
            self.steps += self.hooker.register(kind)
        if draft.chance(60 if "prepend" in draft.chosen else 25):
            self.steps += self.hooker.register()
        self._change_model()
        self._copy()
        passes = 1
        if "several_passes" in draft.chosen or len(self.roots) > 1 or draft.uses("late_changes", 50):
            passes = draft.pick((2, 2, 2, 2, 3))
        for index in range(passes):
            if index:
                self._change_hooks()
                self._change_model()
            if self.hooker.raising:
                self._failing_pass()
            self._pass()
            self._events()
        return self.steps

    # Changes between passes

    def _add_root(self, step: model.Create | model.Copy) -> None:
        self.steps.append(step)
        self.roots.append(step.name)
        self.modules |= tree.layers_below(self.draft.classes, step.name, self.layer)

    def _share(self) -> None:
        """Make two attributes the same module, or two weights the same tensor."""
        draft = self.draft
        leaves = [path for path in self.modules if not any(_is_below(other, path) for other in self.modules)]
        attributes = [path for path in leaves if not path.endswith("]") and path != "net"]
        if attributes and len(leaves) > 1 and "shared" in draft.chosen:
            target = draft.pick(attributes)
            source = draft.pick([path for path in leaves if path != target])
            if draft.interface(self.modules[target]) == draft.interface(self.modules[source]):
                self.steps.append(model.Store(target, source))
                self.modules[target] = self.modules[source]
                self.duplicates.add(f"{target}.weight")
                return
        weighted = self.hooker.weighted
        if len(weighted) > 1 and "tied" in draft.chosen:
            target = draft.pick(weighted)
            source = draft.pick([path for path in weighted if path != target])
            self.steps.append(model.Store(f"{target}.weight", f"{source}.weight"))
            self.duplicates.add(f"{target}.weight")

    def _copy(self) -> None:
        ways = [way for way in ("deep_copy", "pickle") if way in self.draft.chosen]
        if ways and "second_instance" in self.draft.possible:
            self._add_root(model.Copy("twin", "net", pickled=self.draft.pick(ways) == "pickle"))
            self.duplicates |= {weight.replace("net", "twin", 1) for weight in self.duplicates}
            self.frozen |= {weight.replace("net", "twin", 1) for weight in self.frozen}

    def _change_model(self) -> None:
        draft = self.draft
        if self.hooker.weighted and draft.uses("freezing", 90):
            weight = f"{draft.pick(self.hooker.weighted)}.weight"
            self.steps.append(model.Freeze(weight, frozen=weight not in self.frozen))
            self.frozen ^= {weight}
        places = {
            "pruning": self.hooker.weighted,
            "parametrization": self.hooker.weighted,
            "optimizer_reload": ["optimizer"] * self.has_optimizer,
        }
        for how in model.NEUTRAL_CHANGES:
            targets = places.get(how, list(self.modules))
            if targets and draft.uses(how, 90):
                self.steps.append(model.NeutralChange(draft.pick(targets), how))

    def _change_hooks(self) -> None:
        if "late_changes" in self.draft.chosen:
            for _ in range(self.draft.between(1, 2)):
                self.steps += self.hooker.remove() if self.draft.chance(50) else self.hooker.register()

    def _events(self) -> None:
        draft = self.draft
        weighted = [path for path in self.hooker.weighted if tree.variable_of(path) == "net"]
        if self.has_optimizer and draft.chance(80):
            self.steps.append(model.Step())
            self.steps += [model.Observe(f"{path}.weight") for path in weighted]
        if self.saves_state:
            self.steps.append(model.SaveState("net"))
            self.steps += [model.Observe(f"saved[{tree.state_key(path)!r}]") for path in weighted]
            if {"load_pre", "load_post"} & set(draft.kinds):
                self.steps.append(model.LoadState("net"))
                self.steps += [model.Observe(f"{path}.weight") for path in weighted]

    # Passes

    def _route(self, root: str) -> str:
        if not self.compiles:
            for route in ("thread", "functional_call"):
                if not self.draft.interface(self.layer).keyword and self.draft.uses(route, 90):
                    return route
        if not self.compiles or self.draft.uses("eager_calls", 30):
            return "plain"
        if root not in self.compiled:
            self.compiled.add(root)
            through_function = "eager_calls" in self.draft.chosen or self.draft.chance(30)
            self.steps.append(model.Compile(root, through_function))
        return "compiled"

    def _weights(self, root: str) -> list[str]:
        """The weights whose gradients can be checked."""
        if "weight_gradients" not in self.draft.possible:
            return []
        weights = [f"{path}.weight" for path in self.hooker.weighted if tree.variable_of(path) == root]
        return [weight for weight in weights if weight not in self.frozen | self.duplicates]

    def _start_pass(self, root: str) -> tuple[tuple[Input, ...], Body]:
        draft = self.draft
        inputs = []
        for name in ("x", "z")[: draft.interface(self.layer).inputs]:
            can_go_without = name == "z" or bool(self._weights(root))
            goes_without = can_go_without and draft.uses("inputs_without_gradient", 50)
            inputs.append(Input(name, draft.between(0, len(model.INPUTS) - 1), not goes_without))
        body = Body(draft, [given.name for given in inputs])
        if "in_place" in draft.chosen:
            # The model may change what it is given, and an input must stay as it is.
            body.tensors = [body.let(Op("shift", (given.name,), 1.0)) for given in inputs]
        elif draft.chance(25):
            body.add_operation()
        return tuple(inputs), body

    def _failing_pass(self) -> None:
        """A call in which a hook raises. The program then takes such hooks off, and goes on."""
        inputs, body = self._start_pass("net")
        self._call(body, "net")
        self.steps.append(model.Pass(inputs, (model.With("suppress", tuple(body.statements)),)))
        self.steps += [model.Remove(handle) for handle in self.hooker.raising]
        self.hooker.raising.clear()

    def _pass(self) -> None:
        draft = self.draft
        root = draft.pick(self.roots)
        inputs, body = self._start_pass(root)
        self._hook_tensors(body, 20)

        results = self._call(body, root)
        if draft.uses("repeated_calls", 40):
            if draft.uses("late_changes", 40):
                body.statements += self.hooker.register(with_handle=False)
            results = [*results, *self._call(body, root)]
        if bodies.hooks_tensors(draft) and draft.chance(self._chance_to_hook_results()):
            body.add_tensor_hook(results if draft.chance(75) else body.tensors)
        if draft.chance(20):
            body.add_extra()
            self._hook_tensors(body, 30)
        if draft.uses("late_changes", 5) and not {"backward", "backward_pre"} & draft.chosen:
            body.statements += self.hooker.remove()

        for context in ("no_grad", "inference"):
            if draft.uses(context, 50):
                statements = (model.With(context, tuple(body.statements)),)
                self.steps.append(model.Pass(inputs, statements, outputs=tuple(results)))
                return
        self._differentiate(root, inputs, body, results)

    def _chance_to_hook_results(self) -> int:
        if not self.draft.hooks:
            return 100
        return 25 if self.compiles else 40

    def _hook_tensors(self, body: Body, percent: int) -> None:
        if bodies.hooks_tensors(self.draft) and self.draft.chance(percent):
            body.add_tensor_hook()

    def _call(self, body: Body, root: str) -> list[str]:
        results = body.call(root, self.draft.interface(self.layer), self._route(root))
        for context in ("saved_tensors", *model.NEUTRAL_CONTEXTS):
            if self.draft.uses(context, 50 if context == "saved_tensors" else 90):
                body.statements[-1] = model.With(context, (body.statements[-1],))
        return results

    def _differentiate(self, root: str, inputs: tuple[Input, ...], body: Body, results: list[str]) -> None:
        draft = self.draft
        method = "backward" if "stored_gradients" in draft.possible else "grad"
        methods = [name for name in ("grad", "twice", "second_order", "transform") if name in draft.chosen]
        if methods and inputs[0].needs_gradient and draft.chance(60):
            method = draft.pick(methods)

        loss = [result for result in results if draft.chance(60)] or [draft.pick(results)]
        if body.tensors[-1] not in results:
            loss = [body.tensors[-1], *loss[: draft.between(0, 1)]]
        if method == "second_order":
            loss = [body.let(Op("multiply", (loss[0], draft.pick([loss[0], "x"]))))]
        elif draft.chance(25):
            # A gradient of ones everywhere would hide a wrong order or a lost transposition.
            loss[0] = body.let(Op("scale", (loss[0],), draft.constant()))

        gradients = [given.name for given in inputs if given.needs_gradient]
        outputs = tuple(results)
        if method == "second_order":
            gradients, outputs = gradients[:1], ()
        elif method == "transform":
            outputs = ()
        else:
            gradients += self._weights(root)
        self.steps.append(model.Pass(inputs, tuple(body.statements), tuple(loss), method, outputs, tuple(gradients)))


def _is_below(path: str, parent: str) -> bool:
    return path != parent and tree.starts_with(path, parent)
