"""Small files in the banks' other formats, and in PayPal's and Stripe's exports."""

from io import BytesIO
from zipfile import ZIP_DEFLATED, ZipFile

from payonce_model.core.money import Money

IBAN = "DE89370400440532013000"
DAY = "2027-01-15"
_MESSAGES = {
    "052": ("BkToCstmrAcctRpt", "Rpt"),
    "053": ("BkToCstmrStmt", "Stmt"),
    "054": ("BkToCstmrDbtCdtNtfctn", "Ntfctn"),
}

# An entry is its amount, its text, and perhaps the bank's reference.


def camt(*entries, kind="053", opening=0, account=IBAN, day=DAY):
    def amount(units):
        way = "DBIT" if units < 0 else "CRDT"
        return f'<Amt Ccy="USD">{Money(abs(units), "USD").major}</Amt><CdtDbtInd>{way}</CdtDbtInd>'

    closing = opening + sum(each[0] for each in entries)
    balances = "".join(
        f"<Bal><Tp><CdOrPrtry><Cd>{code}</Cd></CdOrPrtry></Tp>{amount(units)}"
        f"<Dt><Dt>{day}</Dt></Dt></Bal>\n"
        for code, units in (("OPBD", opening), ("CLBD", closing))
        if kind != "054"
    )
    booked = "".join(
        f"<Ntry>{amount(units)}<Sts>BOOK</Sts><BookgDt><Dt>{day}</Dt></BookgDt>"
        + "".join(f"<AcctSvcrRef>{each}</AcctSvcrRef>" for each in reference)
        + f"<NtryDtls><TxDtls><RmtInf><Ustrd>{text}</Ustrd></RmtInf></TxDtls></NtryDtls></Ntry>\n"
        for units, text, *reference in entries
    )
    message, part = _MESSAGES[kind]
    return (
        f'<?xml version="1.0" encoding="UTF-8"?>\n<Document><{message}><{part}>\n'
        f"<Acct><Id><IBAN>{account}</IBAN></Id></Acct>\n{balances}{booked}"
        f"</{part}></{message}></Document>\n"
    )


def mt940(*entries, opening=0, account="37040044/0532013000", day=DAY):
    def amount(units, between=""):
        return f"{'D' if units < 0 else 'C'}{between}{Money(abs(units), 'USD').major}".replace(
            ".", ","
        )

    day = day.replace("-", "")[2:]
    booked = "".join(
        f":61:{day}{day[2:]}{amount(units)}NTRFNONREF{''.join(f'//{each}' for each in reference)}\n"
        f":86:{text}\n"
        for units, text, *reference in entries
    )
    closing = opening + sum(each[0] for each in entries)
    return (
        f":20:STATEMENT\n:25:{account}\n:28C:1/1\n:60F:{amount(opening, f'{day}USD')}\n"
        f"{booked}:62F:{amount(closing, f'{day}USD')}\n-\n"
    )


def bai2(*entries, account="532013000", day=DAY):
    closing, day = sum(each[0] for each in entries), day.replace("-", "")[2:]
    total, count = closing + sum(abs(each[0]) for each in entries), len(entries)
    booked = "".join(
        f"16,{165 if units > 0 else 451},{abs(units)},0,{''.join(reference)},,{text}\n"
        for units, text, *reference in entries
    )
    return (
        f"01,BANK,SHOP,{day},0600,1,,,2/\n02,SHOP,BANK,1,{day},,USD,2/\n"
        f"03,{account},,010,0,,,015,{closing},,/\n{booked}"
        f"49,{total},{count + 2}/\n98,{total},1,{count + 4}/\n99,{total},1,{count + 6}/\n"
    )


def zipped(members, compression=ZIP_DEFLATED):
    content = BytesIO()
    with ZipFile(content, "w", compression) as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


ACTIVITY = """\
Date,Time,TimeZone,Type,Status,Currency,Gross,Fee,Net,Transaction ID,Reference Txn ID,\
Invoice Number,Balance,Balance Impact
15/01/2027,09:30:00,CET,Express Checkout Payment,Completed,USD,"1,200.00",-35.10,"1,164.90",SALE1,,\
A-1,"1,164.90",Credit
15/01/2027,09:31:00,CET,General Authorization,Pending,USD,5.00,0.00,5.00,AUTH1,,,"1,164.90",Memo
15/01/2027,10:00:00,CET,Payment Refund,Completed,USD,-200.00,0.00,-200.00,REFUND1,SALE1,\
A-1,964.90,Debit
15/01/2027,11:00:00,CET,Chargeback,Completed,USD,-100.00,0.00,-100.00,CLAIM1,SALE1,A-1,864.90,Debit
15/01/2027,11:00:00,CET,Chargeback Fee,Completed,USD,-20.00,0.00,-20.00,FEE1,CLAIM1,,844.90,Debit
15/01/2027,12:00:00,CET,General Withdrawal,Pending,USD,-800.00,0.00,-800.00,OUT1,,,44.90,Debit
"""

STL = """\
RH,2027/01/16 03:00:00 -0800,A,SHOP,009
FH,01
SH,2027/01/15 00:00:00 -0800,2027/01/15 23:59:59 -0800,SHOP
CH,Transaction ID,Invoice ID,PayPal Reference ID,Transaction Event Code,\
Transaction Completion Date,Transaction Debit or Credit,Gross Transaction Amount,\
Gross Transaction Currency,Fee Debit or Credit,Fee Amount,Fee Currency,Bank Reference ID
SB,SALE1,A-1,,T0006,2027/01/15 00:30:00 -0800,CR,120000,USD,DR,3510,USD,
SB,SALE2,A-2,,T0006,2027/01/15 00:40:00 -0800,CR,150000,JPY,DR,9400,JPY,
SB,REFUND1,A-1,SALE1,T1107,2027/01/15 01:00:00 -0800,DR,20000,USD,,,,
SB,OUT1,,,T0400,2027/01/15 03:00:00 -0800,DR,80000,USD,,,,1000000012345
SF,USD,120000,100000,0,3510
SC,4
RF,USD,120000,100000,0,3510
RF,JPY,150000,0,0,9400
RC,4
FF,4
"""

PAYMENTS = """\
id,Created date (UTC),Amount,Amount Refunded,Currency,Captured,Converted Amount,\
Converted Amount Refunded,Converted Currency,Fee,Taxes On Fee,Status,PaymentIntent ID
ch_1,2027-01-15 09:30:00,100.00,25.00,eur,true,110.00,27.50,usd,3.00,0.60,Paid,pi_1
ch_2,2027-01-15 09:31:00,10.00,10.00,usd,true,10.00,10.00,usd,0.59,0.00,Refunded,pi_2
ch_3,2027-01-15 09:32:00,50.00,0.00,usd,false,50.00,0.00,usd,0.00,0.00,Failed,pi_3
,2027-01-15 09:33:00,50.00,,usd,,,,,,,requires_payment_method,pi_4
"""

PAYOUTS = """\
id,Amount,Created (UTC),Currency,Arrival Date (UTC),Status,Trace ID
po_1,96.50,2027-01-14 02:00,usd,2027-01-15 00:00,paid,091000010000001
po_2,10.00,2027-01-14 03:00,usd,2027-01-15 00:00,failed,
"""

ONE_PAYOUT = """\
Type,ID,Created,Description,Amount,Currency,Converted Amount,Fees,Net,Converted Currency
Charge,ch_1,2027-01-15 09:30,,100.00,eur,110.00,3.60,106.40,usd
Refund,ch_1,2027-01-15 10:30,,-25.00,eur,-27.50,0.00,-27.50,usd
Stripe Fee,,2027-01-15 11:30,Radar,-0.05,usd,-0.05,0.00,-0.05,usd
"""

BANK_CSV = """\
Export for January
Buchung;Empfänger;Zweck;Betrag;Saldo
15.01.2027;Stripe;po_1;1.096,50;1.096,50
15.01.2027;Bäckerei;Brötchen;-6,50;1.090,00
"""
BANK_LAYOUT = f"""\
kind = "bank"
account = "{IBAN}"
currency = "USD"

[columns]
date = "Buchung"
amount = "Betrag"
balance = "Saldo"
text = ["Empfänger", "Zweck"]
"""

PROVIDER_CSV = """\
Day,Kind,Row,Sale,Order,Total,Charges,Left,State
2027-01-15,Sale,T1,,A-1,"$1,200.00",($35.10),"$1,164.90",Done
2027-01-15,Return,T2,T1,A-1,($200.00),$0.00,($200.00),Done
2027-01-15,Sale,T3,,A-3,$5.00,$0.00,$5.00,Declined
"""
PROVIDER_LAYOUT = """\
kind = "provider"
provider = "Tills Inc."
currency = "USD"
fees = "negative"

[columns]
date = "Day"
type = "Kind"
id = "Row"
payment = "Sale"
reference = "Order"
amount = "Total"
fee = "Charges"
net = "Left"

[types]
payment = ["Sale"]
refund = ["Return"]

[skip]
State = ["Declined"]
"""
