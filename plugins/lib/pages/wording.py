"""What each verdict does not prove, in words for someone who has not read the manual."""

from sealmark.core.verdict import Verdict

UNPROVEN = {
    Verdict.AUTHENTIC: (
        "That no pixel was changed, or that the scene is real. Small edits go unseen, and a "
        "stolen mark can pass on a picture that closely resembles the original."
    ),
    Verdict.MARKED: (
        "That the picture shows what was generated. A mark can be copied onto other content, and "
        "here that could not be ruled in or out, or not all of the file was ours to judge."
    ),
    Verdict.TAMPERED: (
        "Who changed it, or why. A caption, a sticker or a logo counts as a foreign region too, "
        "and the outline is approximate."
    ),
    Verdict.FORGED: (
        "Who made it, or that they meant to deceive. A very heavy edit can change a picture "
        "this much."
    ),
    Verdict.REVOKED: ("That we made it. Anyone who held the revoked key could have."),
    Verdict.UNMARKED: (
        "That a person made it, or that we did not. Other generators leave no mark of ours, and "
        "heavy editing can remove one. Try the original file, or the largest copy that you have."
    ),
}
