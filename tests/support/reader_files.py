"""Small settlement files that hold each format's traps."""

import re
from io import BytesIO
from zipfile import ZIP_DEFLATED, ZipFile

STRIPE = (
    "balance_transaction_id,created,created_utc,currency,gross,fee,net,reporting_category,"
    "source_id,charge_id,payment_intent_id,payment_metadata[payonce_payment_id],"
    "customer_facing_amount,customer_facing_currency,automatic_payout_id\n"
    "txn_1,,2027-01-15 09:30:00,usd,10.00,0.59,9.41,charge,ch_1,ch_1,pi_1,pay_1,1500,jpy,po_1\n"
    "txn_2,,2027-01-15 09:31:00,usd,-4.00,0.00,-4.00,refund,re_1,ch_1,pi_1,pay_1,-600,jpy,po_1\n"
    "txn_3,,2027-01-15 09:32:00,usd,-6.00,15.00,-21.00,dispute,du_1,ch_1,pi_1,pay_1,,,\n"
    "txn_4,,2027-01-15 09:33:00,usd,1.00,0.00,2.00,novelty,,,,,,,\n"
)

DASHBOARD = """\
id,Type,Source,Amount,Fee,Net,Currency,Created (UTC),Transfer,payonce_payment_id (metadata)
txn_5,payout,po_1,"-19,00","0,00","-19,00",chf,2027-01-18 02:00,po_1,
txn_4,payment,py_1,"20,00","1,00","19,00",chf,2027-01-15 09:30,po_1,pay_1
txn_3,adjustment,du_1,"-5,00","0,00","-5,00",chf,2027-01-14 09:30,po_1,
txn_2,adjustment,du_1,"5,00","0,00","5,00",chf,2027-01-14 09:30,po_1,
txn_1,adjustment,,"1,00","0,00","1,00",chf,2027-01-14 09:30,,
"""

ADYEN = (
    "Merchant Account,Psp Reference,Modification Reference,Type,Batch Number,Creation Date,"
    "TimeZone,Gross Currency,Gross Debit (GC),Gross Credit (GC),Exchange Rate,Net Currency,"
    "Net Debit (NC),Net Credit (NC),Commission (NC),Markup (NC),Payment Fees (NC)\n"
    "Shop,8810000000000001,M1,Settled,7,2027-01-15 09:30:00,CET,USD,26.45,,1,USD,,26.2,"
    ".3,-.05,.25\n"
    "Shop,P2,M2,SETTLED,7,2027-01-15 09:30:00,CET,INR,,10,0.011,USD,0.03,,,0.14,0.14\n"
    "Shop,P3,M3,Chargeback,7,2027-01-15 09:30:00,CET,USD,5,,1,USD,6,,1,,1\n"
    "Shop,P3,M3,ChargebackReversed,7,2027-01-15 09:30:00,CET,USD,,5,1,USD,,5,,,\n"
    "Shop,,Monthly,Fee,7,2027-01-16 00:00:00,CET,,,,,USD,1,,,,\n"
    "Shop,,Monthly,Fee,7,2027-01-16 00:00:00,CET,,,,,USD,1,,,,\n"
    "Shop,,TX1XT batch 7,MerchantPayout,7,2027-01-16 00:00:00,CET,,,,,USD,23.17,,,,\n"
)


def entry(amount, direction="CRDT", status="BOOK"):
    return (
        f'<Ntry><Amt Ccy="CHF">{amount}</Amt><CdtDbtInd>{direction}</CdtDbtInd>'
        f"<RvslInd>true</RvslInd><Sts><Cd>{status}</Cd></Sts>"
        "<BookgDt><DtTm>2027-01-15T23:30:00+01:00</DtTm></BookgDt><AcctSvcrRef>REF</AcctSvcrRef>"
        '<NtryDtls><TxDtls><Amt Ccy="EUR">7</Amt><RmtInf><Ustrd>TX12</Ustrd>'
        "<Ustrd>345XT batch</Ustrd></RmtInf></TxDtls></NtryDtls></Ntry>\n"
    )


def statement(closing, *entries):
    balances = "".join(
        f'<Bal><Tp><CdOrPrtry><Cd>{code}</Cd></CdOrPrtry></Tp><Amt Ccy="CHF">{amount}</Amt>'
        "<CdtDbtInd>CRDT</CdtDbtInd></Bal>"
        for code, amount in (("PRCD", "0"), ("CLBD", closing))
    )
    return (
        '<Document xmlns="urn:iso:std:iso:20022:tech:xsd:camt.053.001.08"><BkToCstmrStmt>'
        f"<Stmt><Acct><Id><IBAN>CH01</IBAN></Id></Acct>{balances}\n{''.join(entries)}</Stmt>"
        "</BkToCstmrStmt></Document>"
    )


def xlsx(text, numeric_digits=15, more=""):
    """The CSV as a sheet that begins at B4, with its numbers in numeric cells."""

    def cell(place, value):
        if re.fullmatch(rf"[-.0-9]{{1,{numeric_digits}}}", value):
            return f'<c r="{place}"><v>{float(value):.17g}</v></c>'
        return f'<c r="{place}" t="inlineStr"><is><t>{value}</t></is></c>' if value else ""

    rows = "".join(
        f'<row r="{row}">'
        + "".join(cell(f"{chr(66 + n)}{row}", value) for n, value in enumerate(line.split(",")))
        + "</row>"
        for row, line in enumerate(text.splitlines(), 4)
    )
    kinds = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    link = (
        f'<Relationships><Relationship Id="a" Type="{kinds}/{{}}" Target="{{}}"/></Relationships>'
    )
    parts = {
        "_rels/.rels": link.format("officeDocument", "xl/workbook.xml"),
        "xl/_rels/workbook.xml.rels": link.format("worksheet", "worksheets/sheet1.xml"),
        "xl/workbook.xml": f'<workbook xmlns:r="{kinds}"><sheets>'
        '<sheet name="Data" sheetId="1" r:id="a"/></sheets></workbook>',
        "xl/worksheets/sheet1.xml": f"<worksheet><sheetData>{rows}{more}</sheetData></worksheet>",
    }
    content = BytesIO()
    with ZipFile(content, "w", ZIP_DEFLATED) as archive:
        for name, part in parts.items():
            archive.writestr(name, part)
    return content.getvalue()
