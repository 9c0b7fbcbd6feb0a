import Proofs.Sound

/-! # The theorem is not vacuous

`(x + 2³⁰) - 2³⁰` is `x` in exact arithmetic, and 0 in binary32, for `x` from 1 to 2.
-/

namespace TorchLean.Example

def network : Array Node :=
  #[.one, .input 0, .sum [⟨1, 0, 1⟩, ⟨2 ^ 30, 0, 0⟩], .sum [⟨1, 0, 2⟩, ⟨-2 ^ 30, 0, 0⟩]]

/-- The output is at most `bound`. -/
def region (bound : Rat) : Region :=
  { lower := fun _ => 1, upper := fun _ => 2, clauses := [[⟨[⟨1, 0, 3⟩, ⟨-bound, 0, 0⟩], false⟩]] }

def staysAbove (arithmetic : Arithmetic) (bound : Rat) : Claim :=
  { network, arithmetic, regions := [region bound] }

def certificate : Certificate :=
  { layers := [], trees := [.leaf { refutations := [{ clause := 0, weights := [1] }] }] }

theorem exact_output_is_above_half : (staysAbove .real (1 / 2)).Holds :=
  check_sound _ certificate (by decide +kernel)

theorem float32_output_is_near : (staysAbove .float32 (-1000)).Holds :=
  check_sound _ certificate (by decide +kernel)

def run : Nat → Rat
  | 2 => 2 ^ 30
  | 3 => 0
  | _ => 1

/-- A binary32 execution in which the input is lost. -/
theorem run_executes : Executes network .float32 (fun _ => 1) run
  | 0, _, rfl | 1, _, rfl => rfl
  | 2, _, rfl => ⟨_, .stored (by simp), .inr ⟨rfl,
      (by decide +kernel : round (1 * 1 + 2 ^ 30 * 1) = run 2) ▸ .add (.fused _) (.fused _)⟩⟩
  | 3, _, rfl => ⟨_, .stored (by simp), .inr ⟨rfl,
      (by decide +kernel : round (1 * run 2 + -2 ^ 30 * 1) = run 3) ▸ .add (.fused _) (.fused _)⟩⟩
  | _ + 4, _, found => by simp [network] at found

/-- So no certificate at all is accepted for the exact claim under float32. -/
theorem float32_claim_is_rejected (any : Certificate) :
    check (staysAbove .float32 (1 / 2)) any = false := by
  refine Bool.eq_false_iff.2 fun accepted => ?_
  refine (check_sound _ any accepted (region (1 / 2)) (.head _) _ run
    (fun _ => (by decide : (1 : Rat) ≤ 1 ∧ (1 : Rat) ≤ 2)) run_executes).1 ⟨_, .head _, ?_⟩
  intro c member
  obtain rfl := List.mem_singleton.1 member
  exact ⟨_, .stored (by simp), by decide +kernel⟩

end TorchLean.Example
