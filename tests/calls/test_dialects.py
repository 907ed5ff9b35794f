import numpy as np
import pandas as pd
import pytest
from helpers import diplotypes_of, exact, frame, largest_gap, understood

import pykir


def one(cell, *args, gene="KIR2DL1", **settings):
    """A cell's meaning, without the gene's prefix."""
    table = frame(**{gene: [cell, f"{gene}*090+{gene}*091"]})
    return understood(table, *args, **settings)[gene][0].replace(f"{gene}*", "")


@pytest.mark.parametrize(
    ("cell", "meaning"),
    [
        ("004 + KIR2DL1*003", "003+004"),
        ("2dl1*003/002+001", "001+002/003"),
        ("003+003|003|003", "003|003+003"),
        ("003+NEG", "003"),
        ("003/NEG+004", "003+004|004"),
        ("POS+003", "003+POS"),
        ("001C+003n", "001c+003N"),
        ("3+004", "003+004"),
        ("1502", "01502"),
        *((word, "NEG") for word in ("NEG", "neg", "NEG1", "NEG+NEG", "KIR2DL1*NEG")),
        *((word, "NA") for word in ("", "NA", "N/A", "#N/A", "failed", "****", "null")),
    ],
)
def test_plain_calls(cell, meaning):
    assert one(cell) == meaning


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        *((cell, "malformed") for cell in ("001+", "|001", "001//002", "001/", "00 1", "1.5")),
        *((cell, "date") for cell in ("1-Mar", "Mar-01", "01/02/2024", "2024-03-01", "02:01:00")),
        ("pending", "not an allele"),
        ("0", "write NEG"),
        ("101", "leading zeros"),
        ("KIR2DL2*001", "names the gene"),
        ("+".join(["001"] * 9), "limit is 8"),
        ("|".join(["001"] * 5001), "5,000 alternatives"),
    ],
)
def test_bad_calls_name_person_and_column(cell, message):
    with pytest.raises(pykir.InputError, match=f"person p1, column KIR2DL1: .*{message}"):
        one(cell)


@pytest.mark.parametrize(
    ("format", "headers", "present", "absent"),
    [
        ("plain", ["KIR2DS1"], "002", "NEG"),
        ("presence", ["KIR2DS1"], "1", "0"),
        ("copy-number", ["KIR2DS1"], "2", "0"),
        ("two-column", ["KIR2DS1_1", "KIR2DS1_2"], "002", "NEG"),
    ],
)
def test_a_dash_or_blank_may_mean_that_a_gene_is_absent(format, headers, present, absent):
    def read(*cells, **settings):
        table = frame(**{header: [*cells, present, "failed"] for header in headers})
        return pykir.read_calls(table, format, "KIR2DS1", **settings)

    def first(*cells, **settings):
        return read(*cells, **settings).to_frame()["KIR2DS1"][0]

    with pytest.raises(pykir.InputError, match="person p2, column KIR2DS1: a dash may mean"):
        read("", "-")
    assert first("-", absent) == first("-", omitted="untyped") == first("") == "NA"
    assert first("-", omitted="absent") == first("", omitted="absent") == "NEG"
    assert first("failed", omitted="absent") == "NA"
    assert any("If empty means absent" in note for note in read("").notes)
    assert not read("", absent).notes[1:]


@pytest.mark.parametrize("header", ["sample_id", "Donor", "donor.ID"])
@pytest.mark.parametrize("counter", ["", "X", "Unnamed: 0"])
def test_saved_row_numbers_are_not_ids(tmp_path, header, counter):
    (tmp_path / "calls.csv").write_text(f"{counter},{header},KIR2DL1\n1,b,003\n2,a,001+003\n")
    assert list(pykir.read_calls(tmp_path / "calls.csv").ids) == ["b", "a"]


def test_zeros_are_restored_only_for_known_genes():
    with pytest.raises(pykir.InputError, match=r"person p2, column G: .*leading zeros"):
        understood(frame(G=["003+004", "3"]))
    assert understood(frame(KIR3DL3=["101", "003"]))["KIR3DL3"][0] == "KIR3DL3*101"
    assert understood(frame(A=["2:01+A*03:01"]))["A"] == ["A*02:01+A*03:01"]


def test_only_loci_become_loci():
    table = frame(
        KIR2DL1=["003", "004"],
        age=[41, 1e22],
        died=[0, 1],
        cmv=["POS/NEG", "NEG"],
        blood=["A+", "0"],
        regimen=["Bu+Cy", "Flu"],
        date=["01/02/2020", "02/03/2021"],
        Novel=["001+002", "001"],
    )
    calls = pykir.read_calls(table)
    assert calls.loci == ["KIR2DL1", "Novel"]
    assert "age, died, cmv, blood, regimen, date" in calls.notes[-1]
    assert pykir.read_calls(table, loci=["novel", "2DL1"]).loci == ["Novel", "KIR2DL1"]
    assert pykir.read_calls(frame(G1=["A+B"], G2=["C"], y=[1])).loci == ["G1", "G2"]
    assert pykir.read_calls(frame(KIR2DS1=[0, 1], died=[0, 1]), "presence").loci == ["KIR2DS1"]
    with pytest.raises(pykir.InputError, match="no locus 'KIR3DL1'"):
        pykir.read_calls(table, loci=["KIR2DL1", "KIR3DL1"])
    with pytest.raises(pykir.InputError, match="65 loci"):
        pykir.read_calls(frame(**{f"L{i}": ["A+B"] for i in range(65)}))


SAMPLES = {
    "plain": frame(KIR2DL1=["003+004", "NEG"]),
    "ping": frame(KIR2DL1=["KIR2DL1*003+KIR2DL1*null"]),
    "gl": frame(gl=["KIR2DL1*003+KIR2DL1*004^KIR3DL1*001"]),
    "presence": frame(KIR2DL1=[1, 0] * 20),
    "copy-number": frame(KIR2DL1=[2, 1, 0]),
    "two-column": frame(A_1=["01:01"], A_2=["02:01"]),
    "long": pd.DataFrame({"id": "p1", "locus": "A", "allele": ["01:01", "02:01"]}),
}


@pytest.mark.parametrize("actual", SAMPLES)
@pytest.mark.parametrize("named", SAMPLES)
def test_another_dialect_is_refused_by_name(actual, named):
    if named == actual:
        assert len(pykir.read_calls(SAMPLES[actual], named)) > 0
    else:
        with pytest.raises(pykir.InputError, match=f"format '{actual}'"):
            pykir.read_calls(SAMPLES[actual], named)


def test_ping_calls():
    cells = [
        "KIR2DL2*00101+KIR2DL3*00101 KIR2DL3*002+KIR2DL23*null",
        "KIR2DL23*null+KIR2DL23*null",
        "failed",
        "KIR2DL2*unresolved+KIR2DL3*unresolved_mismatch",
    ]
    table = frame(KIR2DL23=cells)
    read = understood(table, "ping", digits=3)["KIR2DL23"]
    assert read == ["KIR2DL2*001+KIR2DL3*001|KIR2DL3*002", "NEG", "NA", "KIR2DL2*POS+KIR2DL3*POS"]
    for pair in diplotypes_of(exact(table, "ping"), "p4"):
        assert "~".join(pair).count("KIR2DL2*00101") == "~".join(pair).count("KIR2DL3*") == 1


def test_copy_numbers_narrow_or_widen():
    calls = frame(KIR2DL1=["003+004", "003+003", "003|003+003", "failed", "NEG", "003", "004"])
    numbers = frame(KIR2DL1=[3, 1, 2, 1, 1, "failed"])
    read = pykir.read_calls(calls, copy_numbers=numbers)
    assert list(read.to_frame()["KIR2DL1"].str.replace("KIR2DL1*", "")) == [
        *("003+003/004+004|003+004", "003|003+003", "003+003", "POS", "NEG|POS", "003", "004")
    ]
    assert list(read.conflicts["id"]) == ["p1", "p2", "p5"]
    assert "1 person had no copy numbers: p7" in read.notes[0]


def test_real_copy_number_conflicts(shared):
    calls, numbers = shared / "kir/ping_finalAlleleCalls.csv", shared / "kir/ping_copyNumber.csv"
    conflicts = pykir.read_calls(calls, "ping", copy_numbers=numbers).conflicts
    # In 35 the total is wrong; in one more it is right, but split wrongly between 2DS3 and 2DS5.
    assert (len(conflicts), conflicts["id"].nunique()) == (36, 27)


def test_resolution():
    assert one("0030201+0040102N", digits=5) == "00302+00401N"
    assert one("00302/00301+001c", digits=3) == "001c+003"
    assert one("02:01:01:02L+24:09N", gene="A", digits=4) == "02:01+24:09N"
    with pytest.raises(pykir.InputError, match="digits=4 fits none"):
        one("00302", digits=4)


def test_mixed_resolutions_are_not_distinct_alleles():
    few_coarse = exact(frame(KIR2DL4=["00101+00101", "00101+00102", "001+002"]))
    assert few_coarse.frequencies["KIR2DL4*00101"] == pytest.approx(5 / 6 * 3 / 4, abs=1e-4)
    few_fine = exact(frame(KIR2DL4=["001+001", "001+002", "00102+002"]))
    assert few_fine.frequencies["KIR2DL4*001"] == pytest.approx(4 / 6)


def test_allele_groups():
    groups = pd.DataFrame({"locus": ["2DL1"], "group": ["001c"], "allele": ["001/002"]})
    assert one("00101/00201+00302", allele_groups=groups, digits=3) == "001c+003"
    assert one("002", allele_groups={"KIR2DL1*002": "low1"}) == "low1"
    with pytest.raises(pykir.InputError, match="two groups"):
        one("001", allele_groups=pd.DataFrame({"allele": "KIR2DL1*001", "group": ["1a", "1b"]}))


def test_merging_columns():
    table = frame(KIR3DL1=["001", "NEG", "001+002", ""], KIR3DS1=["013", "013+013", "NEG", "013"])
    fit = exact(table, reading={"merge": {"KIR3DL1S1": ["KIR3DL1", "KIR3DS1"]}})
    assert fit.loci == ["KIR3DL1S1"]
    assert list(diplotypes_of(fit, "p1")) == [("KIR3DL1*001", "KIR3DS1*013")]
    assert all(a.startswith("KIR3DL1") and b == "KIR3DS1*013" for a, b in diplotypes_of(fit, "p4"))
    both = frame(KIR2DS4=["001"], KIR2DS4N=["003"])
    merged = understood(both, merge={"KIR2DS4": ["KIR2DS4", "KIR2DS4N"]})
    assert merged == {"KIR2DS4": ["KIR2DS4*001+KIR2DS4N*003"]}


@pytest.mark.parametrize(
    ("meaning", "partners"),
    [
        ("one-copy", {"NEG"}),
        ("homozygous", {"G*A"}),
        ("one-or-more", {"NEG", "G*A"}),
        ("unknown-partner", {"NEG", "G*A", "G*B"}),
    ],
)
def test_lone_allele(meaning, partners):
    table = frame(G=["A", "A+A", "A+B", "B+B", "NEG"])
    fit = exact(table, reading={"lone_allele": meaning}, max_copies=1)
    assert {second for _, second in diplotypes_of(fit, "p1")} == partners


@pytest.mark.parametrize(
    "headers",
    [("A_1", "A_2"), ("A.a1", "A.a2"), ("A 1", "A 2"), ("A", "A"), ("A", "A.1"), ("A1", "A2")],
)
def test_two_columns(headers):
    rows = [["p1", "02:01", "01:01", 50], ["p2", "****", "0", 60], ["p3", "03:01", "", 70]]
    read = understood(pd.DataFrame(rows, columns=["id", *headers, "age"]), "two-column")
    assert read == {"A": ["A*01:01+A*02:01", "NA", "A*03:01+A*03:01"]}


def test_a_blank_is_unknown_where_homozygotes_are_spelled_out():
    fit = exact(frame(A_1=["01:01", "02:01", "02:01"], A_2=["01:01", "02:01", ""]), "two-column")
    assert {pair[0] for pair in diplotypes_of(fit, "p3")} == {"A*01:01", "A*02:01"}
    with pytest.raises(pykir.InputError, match=r"person p1.*set lone_allele"):
        understood(frame(KIR2DL1_1=["003"], KIR2DL1_2=[""]), "two-column")


def test_long_tables_and_omitted_loci():
    rows = [
        ["p1", "2DL4", "001"],
        ["p2", "2dl4", "002"],
        ["p1", "2DL4", "002"],
        ["p1", "2DS1", "002"],
    ]
    table = pd.DataFrame(rows, columns=["subject", "locus", "allele"])
    with pytest.raises(pykir.InputError, match=r"person p2: 2DS1 is not listed.*omitted"):
        understood(table, "long")
    assert understood(table, "long", omitted="absent") == {
        "2DL4": ["KIR2DL4*001+KIR2DL4*002", "KIR2DL4*002"],
        "2DS1": ["KIR2DS1*002", "NEG"],
    }
    assert understood(table, "long", omitted="untyped")["2DS1"][1] == "NA"


def test_counts():
    read = understood(frame(KIR2DS1=[2.0, 0, np.nan, 1]), "copy-number")["KIR2DS1"]
    assert read == ["KIR2DS1*POS+KIR2DS1*POS", "NEG", "NA", "KIR2DS1*POS"]
    read = understood(frame(KIR2DS1=["+", "-", "failed", "Yes", "FALSE"]), "presence")["KIR2DS1"]
    assert read == ["KIR2DS1*POS", "NEG", "NA", "KIR2DS1*POS", "NEG"]


COMMON = ["L*1+L*1^M*1+M*1^N*1+N*1", "L*2+L*2^M*2+M*2^N*2+N*2"] * 8


def gl_pairs(text):
    return diplotypes_of(exact(frame(gl=[text, *COMMON]), "gl"), "p1")


def test_known_phase_overrules_the_frequencies():
    assert list(gl_pairs("L*1+L*2^M*1+M*2^N*1+N*1")) == [("L*1~M*1~N*1", "L*2~M*2~N*1")]
    assert list(gl_pairs("L*1~M*2+L*2~M*1^N*1+N*1")) == [("L*1~M*2~N*1", "L*2~M*1~N*1")]
    for first, second in gl_pairs("L*1~N*2+L*2~N*1^M*1+M*2"):
        assert (first[2], first[-1], second[2], second[-1]) == ("1", "2", "2", "1")


@pytest.mark.parametrize("none", ["NEG", "null"])
@pytest.mark.parametrize(
    ("apart", "expected"),
    [
        ("L*1~M*{0}~N*{0}+L*{0}~M*1~N*{0}", ("L*1", "M*1")),
        ("L*1~M*1~N*{0}+L*{0}~M*{0}~N*1", ("L*1~M*1", "N*1")),
    ],
)
def test_a_phased_absence_keeps_the_other_haplotype_opposite(apart, expected, none):
    together = ["L*1~M*1~N*NEG+L*NEG~M*NEG~N*NEG", "L*1~M*1~N*1+L*NEG~M*NEG~N*NEG"] * 10
    fit = exact(frame(gl=[apart.format(none), *together]), "gl")
    assert list(diplotypes_of(fit, "p1")) == [expected]


def test_alternatives_that_span_loci_stay_together():
    for joint in ("L*1~M*2+L*1~M*2|L*2~M*1+L*2~M*1^N*1+N*1", "L*1+L*1^M*2+M*2?L*2+L*2^M*1+M*1"):
        seen = {label[:7] for pair in gl_pairs(joint) for label in pair}
        assert seen and seen <= {"L*1~M*2", "L*2~M*1"}


def test_phased_strings_are_counted_directly():
    rng = np.random.default_rng(0)
    labels = [
        ["~".join(f"{g}*{rng.integers(1, 4)}" for g in "LMN") for _ in "12"] for _ in range(80)
    ]
    fit = exact(frame(gl=["+".join(pair) for pair in labels]), "gl")
    assert largest_gap(fit.frequencies, pd.Series(np.ravel(labels)).value_counts() / 160) < 1e-9
    again = fit.phase(pykir.read_calls(frame(gl=["+".join(labels[0])]), "gl"))
    assert list(diplotypes_of(again, "p1")) == [tuple(sorted(labels[0]))]


def test_two_copies_on_one_chromosome():
    fit = exact(frame(gl=["G*1~G*2+G*3", "G*1+G*3", "G*2+G*2"]), "gl")
    assert list(diplotypes_of(fit, "p1")) == [("G*1~G*2", "G*3")]


def test_gl_agrees_with_plain():
    plain = frame(L=["1/2+3", "1|1+1", "NEG"], M=["1+2", "", "2+2"])
    strings = frame(gl=["M*2+M*1^L*3+L*1/L*2", "L*1+L*1|L*1", "L*NEG^M*2+M*2"])
    assert understood(strings, "gl") == understood(plain)


@pytest.mark.parametrize("text", ["L*1+^M*1", "L*1^^M*1", "L*1~", "L*1^L*2"])
def test_malformed_gl_strings(text):
    with pytest.raises(pykir.InputError, match="person p1, column gl"):
        understood(frame(gl=[text, *COMMON]), "gl")


def test_impossible_phase_names_the_person():
    table = frame(gl=["L*1~M*1+L*2~N*1+M*2~N*2", *COMMON])
    with pytest.raises(pykir.InputError, match=r"person p1: .*phase"):
        exact(table, "gl")
