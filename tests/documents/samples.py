"""Small documents of each format, made from lines of words."""

import html
import json

from maskgan_tf.data.rewriting import TextFile
from maskgan_tf.documents.passage import Edit


def alto(lines):
    written = ""
    for row, words in enumerate(lines):
        strings = [
            f'<String ID="w{row}_{at}" HPOS="{100 * at}" VPOS="{20 * row}" WIDTH="90" HEIGHT="10" WC="0.5" '
            f'CONTENT="{html.escape(word)}"/>'
            for at, word in enumerate(words)
        ]
        written += f"\n  <TextLine>{'<SP/>'.join(strings)}</TextLine>"
    return f'<alto xmlns="urn:x"><Layout><TextBlock>{written}\n</TextBlock></Layout></alto>'


def page(lines):
    def text(words):
        return f"<TextEquiv><Unicode>{html.escape(words)}</Unicode></TextEquiv>"

    written = ""
    for row, words in enumerate(lines):
        written += f'\n<TextLine id="l{row}">'
        for at, word in enumerate(words):
            points = f"{100 * at},{20 * row} {100 * at + 90},{20 * row + 10}"
            written += f'\n  <Word id="w{row}_{at}"><Coords points="{points}"/>{text(word)}</Word>'
        written += f"{text(' '.join(words))}</TextLine>"
    whole = text("\n".join(map(" ".join, lines)))
    return f"<PcGts><Page><TextRegion>{written}{whole}</TextRegion></Page></PcGts>"


def hocr(lines):
    written = ""
    for row, words in enumerate(lines):
        written += "\n<span class='ocr_line'>"
        for at, word in enumerate(words):
            title = f"bbox {100 * at} {20 * row} {100 * at + 90} {20 * row + 10}; x_wconf 50"
            written += f"\n <span class='ocrx_word' id='w{row}_{at}' title='{title}'>{html.escape(word)}</span>"
        written += "</span>"
    return f"<html><body><p class='ocr_par'>{written}</p></body></html>"


def marked(lines, opening, closing, escape=str, line_break="\n"):
    """Every second word has its first two letters in a tag."""

    def word_at(at, word):
        is_marked = at % 2 and word[:2].isalpha() and word[2:3].isalpha()
        return f"{opening}{word[:2]}{closing}{escape(word[2:])}" if is_marked else escape(word)

    return line_break.join(" ".join(word_at(*each) for each in enumerate(words)) for words in lines)


def one_text(lines):
    return "\n".join(map(" ".join, lines))


def quoted(text):
    return '"' + text.replace('"', '""') + '"'


SCANS = {"a.alto.xml": alto, "a.page.xml": page, "a.hocr": hocr}
FILES = SCANS | {
    "a.txt": one_text,
    "a.csv": lambda lines: f"\ufeffA title\r\n\r\nid;text\r\n007;{quoted(one_text(lines))}\r\n\r\n",
    "a.jsonl": lambda lines: f'{{"n":1.10, "text" : {json.dumps(one_text(lines))},"e":1e400}}\n[1,2]\nnull\n42',
    "a.json": lambda lines: f'\n{{"title":"x",\n\n"messages":[{{"text":{json.dumps(one_text(lines))}}}],"z":[1.0]}}',
    "a.md": lambda lines: "---\nid: x\n---\n> - " + marked(lines, "**", "**", html.escape, "\n>   ") + "\n\n    code\n",
    "a.html": lambda lines: f"<p class=a>{marked(lines, '<b>', '</b>', html.escape, '<br>')}<script>a<b</script>",
    "a.srt": lambda lines: f"1\r\n00:00:01,000 --> 00:00:02,000\r\n{{\\an8}}{marked(lines, '<i>', '</i>')}\r\n\r\n",
    "a.vtt": lambda lines: (
        f"WEBVTT\n\nNOTE a\n\n00:01.000 --> 00:02.000\n{marked(lines, '<c.a>', '</c>', html.escape)}"
    ),
    "a.tei.xml": lambda lines: (
        f"<TEI><teiHeader>a</teiHeader><text><p>{marked(lines, '<hi>', '</hi>', html.escape, '<lb/>')}</p></text></TEI>"
    ),
}


def opened(folder, name, source, **reading):
    (folder / name).write_bytes(source.encode())
    return TextFile(folder / name, reading)


def texts_of(file):
    return [placed.passage.text for placed in file.texts()]


def edited(file, edits_of):
    """The file's source after the edits, which `edits_of` gives for each passage."""
    parts = []
    file.rewrite(lambda placed: edits_of(placed.passage), parts.append)
    return "".join(parts)


def replacing(changes):
    """Edits for each place that has one of the keys, as far as they can be made."""

    def edits_of(passage):
        found = [(passage.text.find(old), old, new) for old, new in changes.items() if old in passage.text]
        return passage.writable([Edit(at, at + len(old), new) for at, old, new in sorted(found)])

    return edits_of
