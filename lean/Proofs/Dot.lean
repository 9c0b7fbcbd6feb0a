import Checker.Sum
import Proofs.Interval

/-! # The checker's own rounding in a dot product -/

namespace TorchLean

variable {K : Type} [OrderedField K] {α : Type} {l : List α}

def floatSum (f : α → Float) (l : List α) (start := zero) : Float :=
  l.foldr (fun a total => total + f a) start

theorem floatSum_finite {f : α → Float} (h : (floatSum f l).isFinite) : ∀ a ∈ l, (f a).isFinite :=
  by
  induction l with
  | nil => nofun
  | cons a l ih => exact List.forall_mem_cons.2 ⟨(add_finite h).2, ih (add_finite h).1⟩

/-- What each term may add to the error, if the terms' magnitudes add up to `mass`. -/
def perTerm (mass : K) : K := 3 * mass / 2 ^ 52 + 3 * η

theorem floatSum_error {f : α → Float} {e : α → K} (near : ∀ a ∈ l, Rounded (e a) (f a))
    (few : l.length ≤ 4000000000) (finite : (floatSum f l).isFinite) :
    abs (⟦floatSum f l⟧ - sumOf e l) ≤ l.length * perTerm (sumOf (fun a => abs (e a)) l) := by
  induction l with
  | nil =>
    simp only [floatSum, List.foldr, ofFloat_zero, sumOf, List.length, natCast_zero, abs_le]; grind
  | cons a l ih =>
    have ⟨own, rest⟩ := List.forall_mem_cons.1 near
    have ⟨before, _, last⟩ := add_spec K (a := floatSum f l) finite
    have few : l.length ≤ 4000000000 := by simp at few; omega
    have ih := abs_le.1 (ih rest few before)
    have total := abs_le.1 (abs_sumOf e l)
    have := abs_nonneg (e a); have := abs_bounds (e a); have := η_nonneg (K := K)
    have count := natCast_le_numeral (K := K) _ few
    have := natCast_nonneg (K := K) l.length
    show abs (⟦floatSum f l + f a⟧ - _) ≤ _
    simp only [sumOf, List.length_cons, natCast_succ, Rounded, abs_le] at own last ⊢
    clear near rest few finite before
    generalize (l.length : K) = n, sumOf (fun a => abs (e a)) l = A, sumOf e l = S at *
    have := le_scale count (c := perTerm A) (by unfold perTerm; grind)
    have := scale_le ‹0 ≤ n› (show perTerm A ≤ perTerm (abs (e a) + A) by unfold perTerm; grind)
    have : abs (⟦floatSum f l⟧ + ⟦f a⟧) ≤ A + n * perTerm A + abs (e a) + abs (e a) / 2 ^ 52 + η :=
      by
      rw [abs_le]; grind
    have : perTerm A = 3 * A / 2 ^ 52 + 3 * η := rfl
    have : perTerm (abs (e a) + A) = 3 * (abs (e a) + A) / 2 ^ 52 + 3 * η := rfl
    rw [Lean.Grind.Semiring.right_distrib]
    generalize n * perTerm A = x, n * perTerm (abs (e a) + A) = y at *
    grind

theorem Rounded.abs {v : K} {x : Float} (h : Rounded v x) : Rounded (abs v) x.abs := by
  simp only [Rounded, ofFloat_abs, abs_abs, abs_le] at *
  rcases abs_cases v with _ | _ <;> rcases abs_cases (⟦x⟧ : K) with _ | _ <;> grind

def Dot.over (l : List α) (w : α → Float) (b : α → Around) : Dot :=
  ⟨floatSum (fun a => w a * (b a).centre) l, floatSum (fun a => (w a * (b a).centre).abs) l,
    floatSum (fun a => (w a).abs * (b a).radius) l⟩

variable {w : α → Float} {b : α → Around} {x : α → K}

theorem Dot.slop_covers (has : ∀ a ∈ l, (b a).Has (x a))
    (finite : ((Dot.over l w b).slop l.length).isFinite) :
    let d := Dot.over l w b
    (d.centre.isFinite →
      abs (sumOf (fun a => ⟦w a⟧ * x a) l - ⟦d.centre⟧) ≤ ⟦d.radius⟧ + ⟦d.slop l.length⟧) ∧
    sumOf (fun a => abs (⟦w a⟧ * x a)) l ≤ ⟦d.spread⟧ + ⟦d.radius⟧ + ⟦d.slop l.length⟧ := by
  intro d
  have ⟨counted, scaled⟩ := mulUp_finite K finite
  have both := (mulUp_finite K scaled).1
  have ⟨spread, radius⟩ := addUp_finite both
  have few : l.length ≤ 4000000000 := by
    unfold countUp at counted; split at counted
    · omega
    · exact (unknown_infinite counted).elim
  have first a m := mul_spec K (finite_abs ▸ floatSum_finite spread a m)
  have second a m := mul_spec K (floatSum_finite radius a m)
  have near a m := has a m (second a m).2.1
  have wide a m := scale_le (abs_nonneg (⟦w a⟧ : K)) (near a m)
  have ofCentre := floatSum_error (fun a m => (first a m).2.2) few
  have ofSpread := floatSum_error (fun a m => (first a m).2.2.abs) few spread
  have ofRadius := floatSum_error (fun a m => (second a m).2.2) few radius
  simp only [abs_abs, ofFloat_abs] at ofSpread ofRadius
  have signs a m := mul_nonneg (abs_nonneg (⟦w a⟧ : K)) (le_trans (abs_nonneg _) (near a m))
  rw [sumOf_congr fun a m => abs_of_nonneg (signs a m)] at ofRadius
  have each a m : abs (⟦w a⟧ * x a + -(⟦w a⟧ * ⟦(b a).centre⟧)) ≤ abs ⟦w a⟧ * ⟦(b a).radius⟧ :=
    (by grind : ⟦w a⟧ * (x a - ⟦(b a).centre⟧) = ⟦w a⟧ * x a + -(⟦w a⟧ * ⟦(b a).centre⟧)) ▸
      abs_mul (K := K) _ _ ▸ wide a m
  have moved := le_trans (abs_sumOf _ l) (sumOf_le each)
  rw [sumOf_add, sumOf_neg] at moved
  have masses := sumOf_le (l := l) (f := fun a => abs (⟦w a⟧ * x a))
    (g := fun a => abs (⟦w a⟧ * ⟦(b a).centre⟧) + abs ⟦w a⟧ * ⟦(b a).radius⟧) fun a m => by
      have := abs_le.1 (each a m); have := abs_bounds (⟦w a⟧ * ⟦(b a).centre⟧ : K)
      clear has first second near wide signs each ofCentre ofSpread ofRadius moved
      rw [abs_le]; grind
  rw [sumOf_add] at masses
  have hR := sumOf_nonneg signs
  have hS := sumOf_nonneg (l := l) fun a _ => abs_nonneg (⟦w a⟧ * ⟦(b a).centre⟧ : K)
  clear has first second near wide signs each
  change d.centre.isFinite → abs (⟦d.centre⟧ - _) ≤ _ at ofCentre
  change abs (⟦d.spread⟧ - _) ≤ _ at ofSpread
  change abs (⟦d.radius⟧ - _) ≤ _ at ofRadius
  generalize sumOf (fun a => abs (⟦w a⟧ * ⟦(b a).centre⟧ : K)) l = S,
    sumOf (fun a => abs (⟦w a⟧ : K) * ⟦(b a).radius⟧) l = R at *
  have := η_nonneg (K := K); have := η_tiny (K := K)
  have nonneg : 0 ≤ perTerm S + perTerm R := by unfold perTerm; grind
  have each : Above ((d.spread +↑ d.radius) *↑ epsilon) (perTerm S + perTerm R) := by
    refine (Almost.product _ _).up_with_margin.mono ?_
    have := ((Above.self (K := K) d.spread).add (.self d.radius)) both
    have := le_scale (natCast_le_numeral (K := K) _ few) nonneg
    have : perTerm S + perTerm R = 3 * (S + R) / 2 ^ 52 + 6 * η := by unfold perTerm; grind
    rw [abs_le] at ofSpread ofRadius
    rw [epsilon_eq]; clear ofCentre moved masses
    generalize (l.length : K) = n at *
    grind
  have : _ ≤ (⟦d.slop l.length⟧ : K) :=
    (Above.count l.length).mul each (natCast_nonneg _) nonneg finite
  clear each few
  generalize (l.length : K) = n at *
  simp only [abs_le] at *
  exact ⟨fun f => by have := ofCentre f; grind, by grind⟩

theorem Dot.range_has (has : ∀ a ∈ l, (b a).Has (x a)) :
    ((Dot.over l w b).range l.length).Has (sumOf (fun a => ⟦w a⟧ * x a) l) := by
  have radius :=
    (Above.self (K := K) (Dot.over l w b).radius).add (.self ((Dot.over l w b).slop l.length))
  constructor <;> intro finite
  · have ⟨centre, rest⟩ := addDown_finite finite
    have := abs_le.1 ((slop_covers has (addUp_finite (finite_neg ▸ rest)).2).1 centre)
    exact le_trans ((Below.self _).add radius.neg finite) (by grind)
  · have ⟨centre, rest⟩ := addUp_finite finite
    have := abs_le.1 ((slop_covers has (addUp_finite rest).2).1 centre)
    exact le_trans (by grind) ((Above.self _).add radius finite)

theorem Dot.mass_above (has : ∀ a ∈ l, (b a).Has (x a)) :
    Above ((Dot.over l w b).mass l.length) (sumOf (fun a => abs (⟦w a⟧ * x a)) l) := fun finite =>
  le_trans (slop_covers has (addUp_finite finite).2).2
    ((((Above.self _).add (.self _)).add (.self _)) finite)

end TorchLean
