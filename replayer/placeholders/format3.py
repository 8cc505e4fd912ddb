"""Format 3's placeholders for times, dates and zones. Each is read as today's for any time of the same form."""

import re

from replayer.placeholders.rule import MARK

# Each of its names, with today's form.
_LEARNED = """
    isotime=Y-m-dTH.M.Sf isosecond=Y-m-dTH.M.S datetime=Y-m-d_H.M.Sf datesecond=Y-m-d_H.M.S datecomma=Y-m-dtH.M.Sg
    clocktime=H.M.Sf clocksecond=H.M.S clockcomma=H.M.Sg reprtime=Yk_mk_dk_Hk_Mr filesecond=YqmqdqHqMqS
    unixtime=Uf unixsecond=U unixmilli=L unixmicro=C unixnano=N
"""
_OTHERS = """
    date=Y-m-d slashes=Ysmsd digits=Ymd monthfirst=msdsY monthfirstshort=msdsY dayfirst=dsmsY dayfirstdashes=d-m-Y
    dots=domoY long=B_dk_Y longpadded=B_dk_Y longplain=B_d_Y short=B_dk_Y shortpadded=B_dk_Y shortplain=B_d_Y
    british=d_B_Y britishpadded=d_B_Y mail=d_B_Y ctime=A_B_d ctimepadded=A_B_d month=B_Y weekday=A shortweekday=A
    minute=H.M ampm=I.M_p shortampm=I.M_p hour=H.M shorthour=H.M hourampm=I_p shorthourampm=I_p monthname=B
    shortmonthname=B year=Y isoyear=Y shortyear=y monthnumber=m shortmonthnumber=m day=d shortday=d spacedday=d
    hourofday=H shorthourofday=H houroftwelve=I shorthouroftwelve=I halfofday=p minuteofhour=M
    isoweek=n sundayweek=n mondayweek=n dayofyear=n isoweekday=n weekdaynumber=n offset=z zone=z
"""
_FORMS = dict(pair.split("=") for pair in (_LEARNED + _OTHERS).split())
# What it noted of a value's distance, zone and links to others.
NOTES = r"(?:-(?:[a-z]+\d*|[pm]\d+))*?"
SPELLING = (
    rf"varied-(?:{'|'.join(pair.partition('=')[0] for pair in _LEARNED.split())}){NOTES}-\d+x"
    r"|now-[a-z]+-\d{8}(?:T\d{4})?(?:[pm]\d{4})?(?:-(?:[pm]\d+|only|or|[a-z]+(?:start|end)))*x"
    r"|offset-[pm]\d+(?:-or-(?:[pm]\d+|local))*x"
    r"|zone-\w+(?:-or-[\w.]+?){1,3}-(?:[pm]\d+|set)x"
)


def migrated(placeholder: str) -> str:
    if not re.fullmatch(f"{MARK}(?:{SPELLING})", placeholder):
        return placeholder
    _, kind, name, *_ = placeholder.split("-")
    return f"{MARK}time-{_FORMS.get(name if kind in ('varied', 'now') else kind, 'n')}-0x"
