import Checker.Forward
import Proofs.Backward

/-! # Forward bounds hold -/

namespace TorchLean

variable {K : Type} [OrderedField K] {z ξ : Nat → K} {d i : Nat} {s : Combination} {v : K}
  {forms : Array Form} {negated : Bool} {network : Array Node} {facts : Facts} {symbols : Symbols}

def denseTerms (weights : FloatArray) (n : Nat) : List Term :=
  (List.range n).map fun k => ⟨weights.get! k, zero, k⟩

theorem addScaled_eq (weights c sums n) : addScaled weights c sums n =
    addTerms c (denseTerms weights n) sums := by
  induction n generalizing sums with
  | zero => rfl
  | succ n ih =>
    simp only [addScaled, ih, addTerms, denseTerms, List.range_succ, List.map_append,
      List.foldr_append, List.map, List.foldr]

structure Form.Holds (form : Form) (ξ : Nat → K) (v : K) : Prop where
  scale : Above form.scale (scaleOf ξ (denseTerms form.weights form.weights.size))
  loss : form.scale.isFinite →
    Above form.loss (exactSum ξ (denseTerms form.weights form.weights.size) - v)
  idle : form.idle → 0 ≤ v

theorem Form.constant_holds {low} (below : Below low v) : (constant low).Holds ξ v where
  scale := .zero
  loss _ := below.neg.mono (by show 0 - v ≤ -v; grind)
  idle none := have ⟨finite, same⟩ := isZero_spec K none; same ▸ below finite

def FormsHold (forms : Array Form) (ξ z : Nat → K) : Prop :=
  ∀ i negated (inside : slot i negated < forms.size),
    forms[slot i negated].Holds ξ (signed negated (z i))

namespace Combination.Holds

theorem addForm (hold : FormsHold forms ξ z) (h : s.Holds ξ d 0 v) (w : Float) (node : Nat) :
    (s.addForm d forms negated w node).Holds ξ d 0 (v + signed negated (⟦w⟧ * z node)) := by
  have same : signed negated (⟦w⟧ * z node) =
      abs ⟦w⟧ * signed (negated == decide (zero ≤ w)) (z node) := by
    have sign := sign_spec (K := K) w
    generalize abs (⟦w⟧ : K) = m at sign; rw [sign]; clear sign h hold
    by_cases positive : zero ≤ w <;> cases negated <;> simp [positive, signed] <;> grind
  simp only [Combination.addForm, same]; clear same; split
  case isFalse => exact unknown
  rename_i inside
  have holds := hold _ _ inside
  generalize forms[slot node (negated == decide (zero ≤ w))] = form,
    signed (negated == decide (zero ≤ w)) (z node) = y at holds ⊢
  clear inside hold; split
  · rename_i idle
    exact h.mono (le_refl _)
      (by have := mul_nonneg (abs_nonneg ⟦w⟧) (holds.idle idle); clear idle; grind)
  split
  case isFalse => exact unknown
  rename_i size
  simp only [addScaled_eq]; intro sane
  have loss := holds.loss (mulUp_finite K (addUp_finite sane.2.2.1).2).2
  have fits : Fits d (denseTerms form.weights form.weights.size) := by
    simp only [Fits, denseTerms, List.map_map, List.forall_mem_map, List.mem_range]
    exact ⟨by simpa [Function.comp_def] using List.nodup_range, fun k m =>
      Nat.lt_of_lt_of_le m size⟩
  have reserved := reserve (c := w.abs) (fun _ => h) ⟨holds.scale, scaleOf_nonneg ξ _⟩
  rw [← Lean.Grind.Semiring.add_zero (heft _ * _)] at reserved
  generalize denseTerms form.weights form.weights.size = terms at *
  exact ((reserved.pay (v' := v - abs ⟦w⟧ * (exactSum ξ terms - y))
    ((loss.scaled w).mono (by clear sane reserved; grind))).terms (le_refl _) fits).mono (le_refl _)
    (by rw [ofFloat_abs]; clear sane reserved; grind) sane

theorem forward (hold : FormsHold forms ξ z) (h : s.Holds ξ d 0 v) (p : Part) :
    (p.forward d forms negated s p.offsets.size).Holds ξ d 0
      (v + signed negated (exactSum z p.terms)) := by
  simp only [Part.terms, sumOf_map, Term.exact]
  generalize p.offsets.size = n
  induction n generalizing s v with
  | zero => exact h.mono (le_refl _) (by simp only [List.range_zero, sumOf, signed_zero]; grind)
  | succ n ih =>
    refine (ih (h.addForm hold _ _)).mono (le_refl _) ?_
    simp only [sumOf_range_succ, ← ofFloat_sign]; clear ih; grind

theorem forwardLink {link : Link} {result} (hold : FormsHold forms ξ z) (h : s.Holds ξ d 0 0)
    (holds : link.Holds z i) (found : link.forward d forms negated s = some result) :
    result.Holds ξ d 0 (signed negated (z i)) := by
  unfold Link.forward at found; split at found <;> try contradiction
  · rename_i parts slack _
    obtain rfl := Option.some.inj found
    have paid := h.pay
        (v' := signed negated (z i) - signed negated (exactSum z (parts.flatMap Part.terms)))
      (holds.2.1.mono (by
        have := abs_bounds (z i - exactSum z (parts.flatMap Part.terms)); clear found
        cases negated <;> simp only [signed, if_true, Bool.false_eq_true, if_false] <;> grind))
    clear holds found; generalize s.pay slack = s, signed negated (z i) = y at paid ⊢
    induction parts generalizing s with
    | nil =>
      exact paid.mono (le_refl _)
        (by simp only [List.flatMap_nil, sumOf, signed_zero]; grind)
    | cons p rest ih =>
      refine ih _ ((paid.forward hold p).mono (le_refl _) ?_)
      simp only [List.flatMap_cons, sumOf_append, ← ofFloat_sign]; clear ih paid; grind
  · rename_i op _ _ _ below above _
    obtain rfl := Option.some.inj found
    have plane : (if negated then above else below).Holds (z op.first) (z op.second)
        (signed negated (z i)) := by
      cases negated
      · exact holds.2.1
      · exact holds.2.2.1
    clear found; generalize (if negated then above else below) = chosen at plane ⊢
    have add {s : Combination} {v : K} (h : s.Holds ξ d 0 v) (w node) :
        (if isZero w then s else s.addForm d forms false w node).Holds ξ d 0 (v + ⟦w⟧ * z node) :=
          by
      split
      · rename_i none; exact h.mono (le_refl _) (by rw [(isZero_spec K none).2]; clear none; grind)
      · exact h.addForm (negated := false) hold w node
    exact (add (add
      (h.pay (v' := signed negated (z i) - ⟦chosen.p⟧ * z op.first - ⟦chosen.q⟧ * z op.second)
      (plane.1.mono (by clear add; grind))) _ _) _ _).mono (le_refl _) (by clear add; grind)

end Combination.Holds

/-- The symbols' values. -/
def Symbols.values (symbols : Symbols) (z : Nat → K) (k : Nat) : K := z symbols.nodes[k]!

def Symbols.Hold (symbols : Symbols) (z : Nat → K) : Prop :=
  ∀ k, (symbols.range k).Has (symbols.values z k)

theorem Symbols.of_hold {bounds : Bounds} (hold : bounds.Hold z) (nodes) :
    (of bounds nodes).Hold z := fun k => by
  by_cases inside : k < nodes.size
  · simpa [range, of, values, inside] using hold.at nodes[k]
  · simpa [range, of, inside] using Interval.Has.any

theorem Symbols.scale_spec {weights total n} (hold : symbols.Hold z) (above : Above total v)
    (finite : (symbols.scale weights total n).isFinite) :
    total.isFinite ∧ (∀ k < n, (weights.get! k).isFinite) ∧
      v + scaleOf (symbols.values z) (denseTerms weights n) ≤ ⟦symbols.scale weights total n⟧ := by
  induction n generalizing total v with
  | zero => exact ⟨finite, nofun, le_trans (by show v + 0 ≤ v; grind) (above finite)⟩
  | succ n ih =>
    have ⟨both, others, sum⟩ := ih (above.add (termScale_cap (hold n) (weights.get! n)).1) finite
    have ⟨before, term⟩ := addUp_finite both
    refine ⟨before, Nat.forall_lt_succ_right.2
      ⟨others, finite_abs ▸ (addUp_finite (mulUp_finite K term).1).1⟩, le_trans ?_ sum⟩
    simp only [scaleOf, denseTerms, sumOf_map, sumOf_range_succ]; clear ih others sum; grind

theorem Symbols.form_holds (hold : symbols.Hold z)
    (h : s.Holds (symbols.values z) symbols.nodes.size 0 v) :
    (symbols.form s).Holds (symbols.values z) v := by
  unfold form; split
  case isFalse => exact Form.constant_holds .unknown
  rename_i size; rw [← size] at h
  refine ⟨fun finite => le_trans (by grind) (scale_spec hold .zero finite).2.2, fun finite =>
    ?_, nofun⟩
  simp only [denseTerms, sumOf_map]
  exact h.debt ⟨Nat.le_refl _, (scale_spec hold .zero finite).2.1⟩

theorem Symbols.side_holds (hold : symbols.Hold z) (known : facts.Hold network z)
    (earlier : FormsHold forms (symbols.values z) z) (i : Nat) (negated : Bool) :
    let found := symbols.side (zeros symbols.nodes.size) facts forms i negated
    found.1.Holds (symbols.values z) (signed negated (z i)) ∧
      Below found.2 (signed negated (z i)) := by
  have link : (facts.links.getD i .unknown).Holds z i := by
    unfold Array.getD; split
    · exact (known.links i _).1
    · trivial
  have start := Combination.Holds.empty (symbols.values z) symbols.nodes.size
  simp only [side]; split
  case h_2 => exact ⟨Form.constant_holds ((known.bounds.at i).signed negated).1, .unknown⟩
  rename_i s found
  suffices h : s.Holds (symbols.values z) symbols.nodes.size 0 (signed negated (z i)) from
    ⟨form_holds hold h, h.least hold⟩
  split at found
  · obtain ⟨k, _, rfl⟩ := Option.map_eq_some_iff.1 found
    split
    · rename_i same
      have same : symbols.values z k = z i := congrArg z same
      exact (start.addNode (same ▸ known.bounds.at i)).mono (le_refl _)
        (by rw [ofFloat_sign, ofFloat_one, same]; clear found; grind)
    · exact .unknown
  · split at found
    · contradiction
    · exact start.forwardLink earlier link found

theorem Symbols.advance_holds {state : Facts × Array Form} (hold : symbols.Hold z)
    (h : state.1.Hold network z ∧ FormsHold state.2 (symbols.values z) z) (i : Nat) :
    let next := symbols.advance (zeros symbols.nodes.size) state i
    next.1.Hold network z ∧ FormsHold next.2 (symbols.values z) z := by
  obtain ⟨facts, forms⟩ := state
  simp only [advance]; split
  case isFalse => exact h
  rename_i size
  have low := side_holds hold h.1 h.2 i false
  have high := side_holds hold h.1 h.2 i true
  refine ⟨h.1.narrow (a := ⟨_, _⟩)
    ⟨low.2, high.2.neg.mono (by show z i ≤ - -z i; clear low high; grind)⟩,
    fun j negated inside => ?_⟩
  simp only [Array.getElem_push, Array.size_push] at inside ⊢
  have place : slot j negated = j + j + negated.toNat := rfl
  have own : slot i false = i + i := rfl
  split
  · split
    · exact h.2 j negated _
    · obtain ⟨rfl, rfl⟩ : j = i ∧ negated = false := by
        cases negated <;> simp only [Bool.toNat_true, Bool.toNat_false] at place <;> simp <;> omega
      exact low.1
  · obtain ⟨rfl, rfl⟩ : j = i ∧ negated = true := by
      cases negated <;> simp only [Bool.toNat_true, Bool.toNat_false] at place <;> simp <;> omega
    exact high.1

end TorchLean
