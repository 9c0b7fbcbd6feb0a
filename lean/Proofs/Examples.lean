import Proofs.Forms
import Proofs.Sound

/-! # The theorem is not vacuous

Each kind of node has an execution here, in which it rounds if it can. So no certificate is accepted
for the claim that its value is never reached.
-/

namespace TorchLean.Example

open Binary32 (round format roundoff)

def exact : Format := ⟨0, 0, 1e120⟩

def term (weight drift : Float) (source : Nat) : Part := ⟨source, #[0], ⟨#[weight]⟩, drift⟩

def network : Array Node := #[
  .input, .one,
  .sum format 0 [term 1 roundoff 0, term 1073741824 roundoff 1],
  .sum format 1 [term 0.25 0 0],
  .op format (.product 0 0),
  .op exact (.relu 0), .op exact (.gate 1 0), .op exact (.stairs .nearest 0),
  .formula (.mul (.const 0.125) (.var 0)) #[0],
  .budgeted 0 ⟨[.const 0], [], [.var 0], .var 0⟩ #[8],
  .op format (.curve .exp 0), .op format (.curve .log 0), .op format (.curve .sigmoid 0),
  .op format (.curve .tanh 0), .op format (.curve .sin 0), .op format (.curve .cos 0),
  .op format (.curve .elu 0), .op format (.curve (.power (1 / 2)) 0),
  .op format (.curve (.power (-1)) 0)]

def x : Rat := 4097 / 4096

def run (i : Nat) : Rat :=
  match network[i]? with
  | some (.op _ (.curve f _)) => round (f.onRationals x)
  | _ => [x, 1, 2 ^ 30, x / 4 + 1 / 2 ^ 26, round (x * x), x, 1, 1, x / 8, x + 1 / 8].getD i 0

theorem curve_takes {f : Curve}
    (defined : (enclosureAt x f.cells).any fun e => 0 ≤ e.relative ∧ 0 ≤ e.absolute) :
    (Node.op format (.curve f 0)).Takes run (round (f.onRationals x)) :=
  have ⟨_, found, radius⟩ := (Option.any_eq_true _ _).1 defined
  ⟨_, f.onRationals_gives (z := run) (a := 0) found (of_decide_eq_true radius),
    Binary32.format_rounds _⟩

instance {f : Format} {a b : Rat} : Decidable (f.Rounds a b) :=
  by unfold Format.Rounds; infer_instance

/-- No node relies on being unsafe. -/
theorem run_takes : ∀ (i : Nat) (node : Node), network[i]? = some node → node.Takes run (run i)
  | 0, _, rfl => trivial
  | 1, _, rfl => rfl
  | 2, _, rfl =>
    (by decide +kernel : round (exactly 1 * run 0 + exactly 1073741824 * run 1) = run 2) ▸
    (Binary32.Sum.add (.fused 1 0) (.fused 1073741824 1)).covered.1
  | 3, _, rfl => .rescale (.term ⟨0.25, 0, 0⟩ (x / 4) (by decide +kernel) (by decide +kernel))
    (by decide +kernel) (by decide +kernel)
  | 4, _, rfl => ⟨_, rfl, Binary32.format_rounds _⟩
  | 5, _, rfl | 6, _, rfl => ⟨_, rfl, by decide +kernel⟩
  | 7, _, rfl => ⟨_, ⟨1, .inl (by decide +kernel), rfl⟩, by decide +kernel⟩
  | 8, _, rfl => by show _ = _; decide +kernel
  | 9, _, rfl => ⟨by decide +kernel, nofun, by decide +kernel⟩
  | 10, _, rfl | 11, _, rfl | 12, _, rfl | 13, _, rfl | 14, _, rfl | 15, _, rfl | 16, _, rfl
  | 17, _, rfl | 18, _, rfl => curve_takes (by decide +kernel)
  | _ + 19, _, found => by simp [network] at found

/-- Node `i` is never at most `bound`, for an input from 1 to 2. -/
def staysAbove (network : Array Node) (i : Nat) (bound : Rat) : Claim :=
  ⟨network, [{ box := #[(1, 2)], clauses := [[⟨[⟨1, 1, i⟩, ⟨-bound, -bound, 1⟩], false⟩]] }]⟩

theorem nothing_false_is_accepted (i : Nat) (any : Certificate) :
    check (staysAbove network i (run i)) any = false := by
  refine Bool.eq_false_iff.2 fun accepted => ?_
  refine (check_sound _ any accepted Rat _ (.head _) run ⟨?_, nofun⟩
    fun i node found _ => run_takes i node found).2 ⟨_, .head _, List.forall_mem_singleton.2 ?_⟩
  · intro k low high found
    obtain _ | k := k <;> simp at found
    obtain ⟨rfl, rfl⟩ := found; decide +kernel
  · simp only [Constraint.Met, Summand.least, sumOf, smaller, ite_self, ofRat_self, show run 1 =
      1 from rfl,
      Bool.false_eq_true, if_false]
    generalize run i = v; grind

end TorchLean.Example
