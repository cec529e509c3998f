"""Reading CSV tables."""

import numpy as np
import pytest
from scipy.io import savemat

from problems.errors import InputError
from problems.io.documents import read_instance
from problems.io.tables import read_table


def read_numbers(tmp_path, content):
    """Write `content` to a file, and return its columns x and top_y as rows."""
    path = tmp_path / "table.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(path, ("x", "top_y"), ("name",)).parse_numbers("x", "top_y").tolist()


@pytest.mark.parametrize(
    "content",
    [
        "x,top_y\n1.5,2000\n-3,4\n",
        "\ufeffX;Top Y\r\n1,5;2000\r\n-3;4\r\n",
        "My homes, 2026\n\n,\nx\tTOP-Y\n\n1.5\t2000\n\t\n-3\t4",
        'name, top_y, x,\n"a, b", "2,000.0", 1.5,\nc, 4, \N{MINUS SIGN}3,\n',
        "sep=;\nx;top_y\n1,5;2.000,0\nx;top_y\n-3;4\n",
        "x|top_y\r1.5|2e3\r-3|4\r",
        ",x,top_y\n0,1.5,2000\n1,-3,4\n",
        ",Unnamed: 0,index,x,top_y\n0,0,5,1.5,2000\n1,1,9,-3,4\n",
        "# x,top_y\n1.5,2000\n-3,4\n",
        "# x top_y\n1.500000000000000000e+00 2.000000000000000000e+03\n-3 4\n",
        "#,x,top_y\n1,1.5,2000\n2,-3,4\n",
        "ID,x,top_y\nu1,1.5,2000\nu2,-3,4\n",
    ],
)
def test_equivalent_csv_formats_give_equal_numbers(tmp_path, content):
    assert read_numbers(tmp_path, content) == [[1.5, 2000], [-3, 4]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x;top_y\n1.234;2\n", r"Line 2: x is '1.234', whose mark could be"),
        ('x,top_y\n"1,234",2\n', "whose mark could be"),
        ("x,top_y\n1,5,2\n", "Line 2 has a value under no column name"),
        ("x,,top_y\n1,5,2\n", "Line 2 has a value under no column name"),
        ("x,top_y\n1,\n", "top_y is ''; it should be a number"),
        ("x,top_y\nnan,1\n", "it should be a number"),
        ("x,topy\n1,2\n", "Did you mean 'top_y'"),
        ("x,top_y,x\n1,2,3\n", "given twice"),
        ("1,2\n3,4\n", "No header row"),
        ("x,top_y\n", "no rows"),
        ("x,top_y\n1,2\n".encode("utf-16"), "Save it as UTF-8"),
    ],
)
def test_ambiguous_or_invalid_table_is_rejected_with_reason(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read_numbers(tmp_path, content)


def test_totals_row_is_rejected_but_label_sum_is_accepted(tmp_path):
    path = tmp_path / "tasks.csv"
    path.write_text("task,cpu\na,1.5\nb,2\nTotal,3.5\n")
    with pytest.raises(InputError, match="Line 4: this looks like a row of totals"):
        read_table(path, ("task", "cpu"))
    path.write_text("task,cpu\na,1.5\nb,2\nsum,1\n")
    assert read_table(path, ("task", "cpu")).parse_labels("task") == ["a", "b", "sum"]


def test_notes_are_ignored_but_misspelt_column_is_rejected(tmp_path):
    path = tmp_path / "tasks.csv"
    path.write_text('cpu,Remarks\n1,"1,5"\n2,\n')
    assert read_table(path, ("cpu",)).columns == {"cpu": ["1", "2"]}
    path.write_text("cpu,durration\n1,2\n")
    with pytest.raises(InputError, match="Did you mean 'duration'"):
        read_table(path, ("cpu",), ("duration",))


def test_binary_array_files_are_identified(tmp_path):
    np.savez(tmp_path / "gains.npz", gains=np.ones(3))
    savemat(tmp_path / "gains.mat", {"gains": np.ones(3)})
    for name, message in (("gains.npz", "binary NumPy file"), ("gains.mat", "binary MATLAB file")):
        with pytest.raises(InputError, match=message):
            read_table(tmp_path / name, ("x",))
        with pytest.raises(InputError, match=message):
            read_instance(tmp_path / name)
