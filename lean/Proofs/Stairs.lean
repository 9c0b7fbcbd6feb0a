import Checker.Stairs
import Proofs.Interval

/-! # The range of a step function -/

namespace TorchLean

open Lean.Grind

variable {K : Type} [OrderedField K] {x y : K} {m n : Int} {kind : Stairs}

theorem Stairs.Gives.mono (first : kind.Gives x m) (second : kind.Gives y n) (order : x ≤ y) :
    m ≤ n := by
  have cast {a b : Int} (h : a ≤ b) : (a : K) ≤ b := by
    simpa only [ofRat_intCast] using ofRat_le (K := K) (Binary32.int_le h)
  refine Int.not_lt.1 fun (less : n + 1 ≤ m) => ?_
  have next := cast less
  have far : n + 1 + 1 ≤ m → _ := cast
  have positive : 0 + 1 ≤ m → _ := cast
  have negative : n + 1 ≤ 0 → _ := cast
  have parity : m % 2 = 0 → n % 2 = 0 → n + 1 + 1 ≤ m := by omega
  have signs : 0 + 1 ≤ m ∨ n + 1 ≤ 0 := by omega
  simp only [Ring.intCast_add, Ring.intCast_one, Ring.intCast_zero] at next far positive negative
  clear cast less
  cases kind <;> simp only [Gives] at first second <;> generalize (m : K) = p, (n : K) = q at *
  case nearest => have := abs_bounds (2 * (x - p)); have := abs_bounds (2 * (y - q)); grind
  all_goals grind

theorem Stairs.at_gives (q : Rat) (own : kind ≠ whole) : kind.Gives (ofRat q : K) (kind.at q) := by
  have down (q : Rat) : (q.floor : K) ≤ ofRat q ∧ ofRat q < (q.floor : K) + 1 := by
    have both := And.intro (ofRat_le (K := K) q.floor_le) (ofRat_lt (K := K) q.lt_floor_add_one)
    rwa [ofRat_intCast, ofRat_intCast, Ring.intCast_add, Ring.intCast_one] at both
  have up : (q.ceil : K) - 1 < ofRat q ∧ ofRat q ≤ (q.ceil : K) := by
    have := down (-q)
    rw [Rat.ceil_eq_neg_floor_neg, Ring.intCast_neg]; rw [ofRat_neg] at this
    generalize ((-q).floor : K) = f at *; clear down; grind
  cases kind <;> simp only [Gives, Stairs.at]
  case whole => contradiction
  case floor => exact down q
  case ceiling => exact up
  case truncation =>
    by_cases sign : 0 ≤ q
    · rw [if_pos sign, if_pos (ofRat_numeral (K := K) 0 ▸ ofRat_le sign)]; exact down q
    · rw [if_neg sign,
        if_neg (Std.not_le.2 (ofRat_numeral (K := K) 0 ▸ ofRat_lt (Rat.not_le.1 sign)))]
      exact up
  case nearest =>
    have half := congrArg (ofRat (K := K)) (by decide +kernel : (2 : Rat) * (1 / 2) = 1)
    have tie (h : (q + 1 / 2).floor = q + 1 / 2) := congrArg (ofRat (K := K)) h
    have off (h : ¬ (q + 1 / 2).floor = q + 1 / 2) :=
      ofRat_lt (K := K) (Rat.lt_of_le_of_ne (Rat.floor_le _) h)
    have down := down (q + 1 / 2)
    simp only [ofRat_add, ofRat_mul, ofRat_numeral, ofRat_intCast] at half tie off down
    clear up own
    generalize (q + 1 / 2).floor = n at *
    by_cases isTie : n = q + 1 / 2
    · have tie := tie isTie
      refine .inr ?_
      clear off down; simp only [← isTie, true_and]; clear isTie
      split <;> refine ⟨?_, by omega⟩ <;> (try rw [Ring.intCast_sub, Ring.intCast_one]) <;>
        generalize (n : K) = p, (ofRat (1 / 2) : K) = h at * <;> unfold abs larger <;> grind
    · have off := off isTie
      rw [if_neg (isTie ·.1)]; refine .inl ?_; clear tie isTie
      generalize (n : K) = p, (ofRat (1 / 2) : K) = h at *; unfold abs larger; grind

theorem Stairs.image_has {range : Interval} (has : range.Has x) (gives : kind.Gives x n) :
    (kind.image range).Has (n : K) := by
  have cast {a b : Int} (h : a ≤ b) : (ofRat a : K) ≤ ofRat b := ofRat_le (Binary32.int_le h)
  have low {kind : Stairs} (own : kind ≠ whole) (gives : kind.Gives x n) :
      Below (kind.value range.low).low (ofRat n : K) := by
    rw [value, known_eq]; split
    · rename_i finite
      exact (Interval.Has.ofRat _).1.mono (cast ((at_gives _ own).mono gives (has.1 finite)))
    · exact .unknown
  have high {kind : Stairs} (own : kind ≠ whole) (gives : kind.Gives x n) :
      Above (kind.value range.high).high (ofRat n : K) := by
    rw [value, known_eq]; split
    · rename_i finite
      exact (Interval.Has.ofRat _).2.mono (cast (gives.mono (at_gives _ own) (has.2 finite)))
    · exact .unknown
  rw [← ofRat_intCast]
  cases kind <;> simp only [image]
  case whole =>
    have both : ceiling.Gives x n ∧ floor.Gives x n := by
      simp only [Gives] at gives ⊢; generalize (n : K) = p at gives ⊢; clear low high cast; grind
    exact .of (low (by simp) both.1) (high (by simp) both.2)
  all_goals exact .of (low (by simp) gives) (high (by simp) gives)

theorem Stairs.moves_has (gives : kind.Gives x n) : kind.moves.Has (n - x) := by
  have half := congrArg (ofRat (K := K)) (by decide +kernel : 2 * exactly half = 1)
  simp only [ofRat_mul, ofRat_numeral] at half
  change 2 * ⟦TorchLean.half⟧ = _ at half
  have := abs_bounds (2 * (x - n))
  cases kind <;> constructor <;> intro _ <;>
    simp only [Gives, moves, Interval.point, ofFloat_neg, ofFloat_one, ofFloat_zero] at gives ⊢ <;>
    generalize (n : K) = p at * <;> grind

end TorchLean
