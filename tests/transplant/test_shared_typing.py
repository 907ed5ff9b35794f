"""The ligands of one typing are found once for all the models that read them."""

import gc

import pykir
from pykir.outcome.design import links


def test_a_study_finds_each_set_of_ligands_once_and_keeps_none(monkeypatch):
    registry, asked, find = pykir.simulate_registry(150), [], links.ligand_states
    fit = pykir.reconstruct(pykir.read_calls(registry.calls))
    monkeypatch.setattr(links, "ligand_states", lambda *a: asked.append(a[1]) or find(*a))
    gc.collect()
    before = len(links._of_typings)

    def ratios(model, hla):
        given = fit, registry.transplants, "Surv(months, status)", "age", model
        return list(pykir.replicate(*given, donor_hla=hla).table["hazard_ratio"].dropna())

    hla = pykir.read_calls(registry.donor_hla)
    first = ratios("kir2ds1_c1", hla)
    assert len(asked) == 1
    assert ratios("kir2ds1_c1", hla) == first
    assert len(asked) == 1

    shuffled = registry.donor_hla.assign(id=registry.donor_hla["id"].to_numpy()[::-1])
    assert ratios("kir2ds1_c1", shuffled) != first
    del hla
    gc.collect()
    assert len(links._of_typings) == before
