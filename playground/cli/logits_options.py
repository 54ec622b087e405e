"""The flags that settle what a logits file leaves open."""

from typing import Annotated

import typer

Shape = Annotated[
    str | None, typer.Option("--shape", help="The shape of raw or flat data, such as 1,1,32000 or -1,32000.")
]
Dtype = Annotated[str, typer.Option("--dtype", help="Of raw data: float32, float16, bfloat16 or float64.")]
Key = Annotated[str | None, typer.Option("--key", help="The array in an .npz or JSON file, or the column of a table.")]
Header = Annotated[bool | None, typer.Option("--header/--no-header", help="Whether the first row names the columns.")]
Index = Annotated[bool | None, typer.Option("--index/--no-index", help="Whether the first column numbers the rows.")]
DecimalComma = Annotated[
    bool | None, typer.Option("--decimal-comma/--decimal-point", help="Whether 1,5 is one number.")
]
Transpose = Annotated[bool, typer.Option("--transpose", help="The vocabulary runs down the rows.")]
