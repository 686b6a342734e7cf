"""Patterns for the words with which replies state an answer, in the major languages. They ignore letter case."""

import re

_ANSWER = (
    "antwort|lösung|antwoord|respuesta|solución|réponse|reponse|risposta|soluzione|resposta|răspuns(?:ul)?"
    "|svar(?:et)?|vastaus|válasz|odpowiedź|odpověď|odpoveď|odgovor|ответ|відповідь|отговор|απάντηση|cevap|yanıt"
    "|jawaban(?:nya)?|jawapan(?:nya)?|sagot|jibu|idahun|đáp án|trả lời|คำตอบ"
    "|उत्तर|जवाब|উত্তর|జవాబు|సమాధానం|பதில்|விடை|ಉತ್ತರ|ഉത്തരം|જવાબ|ਜਵਾਬ|إجابة|اجابة|جواب|پاسخ|תשובה"
    "|答案|答え|回答|解答|正解|答|정답|답변|답"
)
# Languages that put "wrong" after the noun need no guard, as only these adjectives may follow it.
_NOT_WRONG = "".join(
    f"(?<!{word} )" for word in ("falsche", "mauvaise", "fout", "неправильный", "неверный", "yanlış", "गलत")
)
_RIGHT = (
    "correct[ae]?|corret+a|final[ea]?|exacte|esatta|giusta|corect|akhir(?:nya)?|yang (?:benar|tepat|betul)|sahihi"
    "|đúng|cuối cùng|ที่ถูกต้อง|สุดท้าย|الصحيحة?|النهائية?|صحیح|הנכונה"
)
_OPTION = "opción|opcion|opzione|opção|option|alternativa|pilihan|opsi"
_IS = "ist|lautet|is|es|est|è|é|este|är|er|on|to|je|είναι|adalah|ialah|ay|ni|là|คือ|है|হলো?|هي|هو|היא"

# A word for "answer" in a language other than English, as in "Antwort" or "respuesta correcta".
FOREIGN_ANSWER = rf"(?<![a-z]){_NOT_WRONG}(?:{_ANSWER})(?: ?(?:{_RIGHT}))?"
# What joins that word to the answer itself.
FOREIGN_IS = rf"(?: ?(?:{_IS})(?![a-zà-ÿ])|(?:应该|应|應該|應)?[是为為は은는]| ?[:=ः—–→]| - )"
# "The right option", as in "opción correcta".
FOREIGN_RIGHT_OPTION = (
    rf"(?:(?:{_OPTION}) (?:{_RIGHT})|(?:richtige|bonne|juiste|\bправильный|\bверный) (?:option|optie|вариант))"
)
# The plain text with which a match of FOREIGN_ANSWER or FOREIGN_RIGHT_OPTION starts. In capitals, yanıt has an I.
FOREIGN_OPENINGS = (
    *re.sub(r"\(.*?\)\?", "", _ANSWER).split("|"),
    *_OPTION.split("|"),
    *("richtig", "bonne", "juiste", "правильный", "верный", "yanit"),
)
FOREIGN_IS_RIGHT = rf"(?:{_IS}) (?:la |a )?(?:{_RIGHT}|richtig|korrekt|juist|benar)(?![a-z])"
FOREIGN_WRONG = (
    r"\b(?:falsch|nicht|faux|fausse|incorrect[ae]|incorreta|errad[ao]|fals[ao]|sbagliata|errata|fout|onjuist|salah"
    r"|bukan|sai|yanlış|невер\w+|неправил\w+)\b|गलत|خاطئ|ผิด|不是|不选|不对|不正确|错误|排除|誤り|間違|틀렸|틀린|오답"
)
# With these, a reply takes back what it said.
SECOND_THOUGHTS = (
    r"\b(?:wait|actually|correction|second thought|on reflection|reconsider\w*|my mistake)\b|等等|不对|更正"
)

# Nouns after which a capital letter is a name, as in "vitamin A".
LETTERED_NOUNS = (
    "vitamin|hepatitis|influenza|type|group|class|grade|plan|point|vertex|side|line|angle|triangle|matrix|set|vector"
    "|figure|table|appendix|exhibit|part|section|series|model|compound|protein|factor|company|country|person|player"
)
