"""A reward for new molecules: valid by RDKit, not among the known ones, and with at least 12 heavy atoms.

It needs `pip install rdkit`, and a CSV file with a column SMILES: `delaney_smiles.csv` in the working folder, or the
file that $MOLECULES names. One of 1,144 molecules is at https://github.com/PatWalters/solubility.

  maskgan train --data_path=delaney_smiles.csv --text_field=SMILES --token_pattern='Cl|Br|\\[[^]]+\\]' \\
      --stages=lm,mle --base_directory=runs/molecules
  maskgan train --init_from=runs/molecules --reward_function=examples/molecules.py:score --base_directory=runs/large
  maskgan sample --model=runs/large --count=100 --unique --keep_if=examples/molecules.py:score
"""

import csv
import functools
import os

from rdkit import Chem, RDLogger

FEWEST_HEAVY_ATOMS = 12

RDLogger.DisableLog("rdApp.*")  # Or it explains every invalid text.


def score(texts: list[str]) -> list[float]:
    """1 for a large new molecule, and 0 for anything else."""
    return [float(is_wanted(text)) for text in texts]


def is_wanted(text: str) -> bool:
    molecule = Chem.MolFromSmiles(text)
    if molecule is None or molecule.GetNumHeavyAtoms() < FEWEST_HEAVY_ATOMS:
        return False
    return Chem.MolToSmiles(molecule) not in known()


@functools.cache
def known() -> set[str]:
    """In RDKit's own spelling, as one molecule can be written in many ways."""
    with open(os.environ.get("MOLECULES", "delaney_smiles.csv"), encoding="utf-8-sig", newline="") as file:
        molecules = [Chem.MolFromSmiles(row["SMILES"].strip()) for row in csv.DictReader(file)]
    return {Chem.MolToSmiles(molecule) for molecule in molecules if molecule is not None}
