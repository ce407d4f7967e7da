import pytest

from tests.support.export_files import ACTIVITY, ONE_PAYOUT, PAYMENTS, PAYOUTS, STL

LANGUAGES = {
    "de": (
        "Datum;Uhrzeit;Zeitzone;Typ;Währung;Brutto;Gebühr;Netto;Transaktionscode",
        "PayPal Express-Zahlung|Rückzahlung|Rückbuchung|Rückbuchung allgemeiner Einbehaltung"
        "|Allgemeine Währungsumrechnung|Von Nutzer eingeleitete Abbuchung",
    ),
    "fr": (
        "Date;Heure;Fuseau horaire;Type;Devise;Avant commission;Commission;Net;"
        "Numéro de transaction",
        "Paiement Express Checkout|Remboursement de paiement|Rétrofacturation"
        "|Suspension de paiement|Conversion de devise standard|Virement standard",
    ),
    "es": (
        "Fecha;Hora;Zona horaria;Descripción;Divisa; Bruto ;Comisión;Neto;Id. de transacción",
        "Pago con Pago exprés|Reembolso de pago|Contracargo|Retención de pago"
        "|Conversión de divisas general|Retirada iniciada por el usuario",
    ),
    "it": (
        "Data;Orario;Fuso orario;Tipo;Valuta;Lordo;Tariffa;Netto;Codice transazione",
        "Pagamento Express Checkout|Rimborso di pagamento|Chargeback|Blocco del pagamento"
        "|Conversione di valuta generica|Prelievo generico",
    ),
    "nl": (
        "Datum;Tijd;Tijdzone;Omschrijving;Valuta;Bruto;Kosten;Net;Transactiereferentie",
        "Express Checkout-betaling|Terugbetaling|Chargeback|Vastgehouden betaling"
        "|Algemene valutaomrekening|Algemene opname",
    ),
}


def test_paypals_activity_is_read_for_what_each_row_is(rows_of, figures):
    sale, refund, chargeback, fee, withdrawal = rows_of(ACTIVITY)
    assert (sale.kind, sale.gross, sale.fee, sale.net) == ("capture", 120000, 3510, 116490)
    assert (sale.settlement_charge_id, sale.reference) == ("SALE1", "A-1")
    assert (refund.kind, refund.source_id, refund.settlement_charge_id) == (
        "refund",
        "REFUND1",
        "SALE1",
    )
    assert [line.kind for line in (chargeback, fee, withdrawal)] == ["chargeback", "fee", "payout"]
    found = figures(ACTIVITY)
    assert (found["rows"], found["totals"]) == (6, {"USD": {"net": 84490, "fee": 3510}})
    assert (found["paid_out"], found["period_start"]) == ({"USD": 80000}, "2027-01-15T08:30:00Z")
    assert len(found["advice"]) == 1
    assert "which payments a withdrawal holds" in found["advice"][0]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252"])
@pytest.mark.parametrize("language", LANGUAGES)
def test_paypals_activity_reads_the_same_in_each_language(rows_of, language, encoding):
    header, words = LANGUAGES[language]
    rows = [
        f"15.01.2027;09:30:00;Europe/Berlin;{word};EUR;{amount};0,00;{amount};T{number}"
        for number, word in enumerate(words.split("|"))
        for amount in ["-1,50" if number else "1.234,50"]
    ]
    found = rows_of("\n".join([header, *rows]).encode(encoding))
    kinds = "capture refund chargeback reserve adjustment payout"
    assert [line.kind for line in found] == kinds.split()
    assert [line.net for line in found] == [123450] + [-150] * 5


def test_what_the_merchant_buys_with_paypal_is_none_of_their_payments(rows_of):
    bought = ACTIVITY.replace("Chargeback,", "Website Payment,")
    assert rows_of(bought)[2].kind == "adjustment"


def test_without_its_impact_a_payment_that_is_not_completed_moves_nothing(figures):
    content = ACTIVITY.replace("Balance Impact", "Note").replace(
        "Payment,Completed", "Payment,Denied"
    )
    assert figures(content)["types"] | {"memo": 1, "not completed": 1} == figures(content)["types"]


def test_dates_of_doubtful_order_are_left_out_unless_a_layout_gives_it(figures):
    content = ACTIVITY.replace("15/01", "02/01")
    found = figures(content)
    assert (found["period_start"], found["totals"]) == (None, figures(ACTIVITY)["totals"])
    assert "without their dates" in found["advice"][-1]
    assert figures(content, 'date_order = "mdy"')["period_start"] == "2027-02-01T08:30:00Z"


def test_a_gap_in_the_running_balance_is_pointed_out_in_either_order(figures):
    header, *rows = ACTIVITY.splitlines()
    assert len(figures("\n".join([header, *reversed(rows)]))["advice"]) == 1
    assert (
        "line 5 does not follow" in figures("\n".join([header, *rows[:3], *rows[4:]]))["advice"][1]
    )


def test_paypals_settlement_report_has_hundredths_even_of_yen(figures):
    found = figures(STL)
    assert found["totals"] == {"JPY": {"net": 1406, "fee": 94}, "USD": {"net": 96490, "fee": 3510}}
    assert (found["rows"], len(found["advice"])) == (4, 1)


def test_paypals_two_formats_give_a_movement_one_id(rows_of):
    assert len({line.id for line in rows_of(STL)} & {line.id for line in rows_of(ACTIVITY)}) == 3


def test_a_settlement_report_is_held_to_its_own_totals(figures, refused):
    assert "totals in USD" in figures(STL.replace("DR,20000", "DR,20001"))["advice"][1]
    assert "count of rows" in figures(STL.replace("RC,4", "RC,5"))["advice"][1]
    assert "only a part" in figures(STL.partition("SF")[0])["advice"][1]
    assert "CR or DR" in refused(STL.replace("DR,20000", ",20000"))
    assert "0 decimals" in refused(STL.replace("CR,150000", "CR,150050"))


def test_stripes_payments_export_nets_refunds_and_leaves_out_failures(figures, rows_of):
    found = figures(PAYMENTS)
    assert (found["rows"], found["totals"]) == (4, {"USD": {"net": 7831, "fee": 419}})
    assert "cannot prove" in found["advice"][0]
    assert [
        (line.kind, line.amount, line.amount_currency, line.charge_id) for line in rows_of(PAYMENTS)
    ] == [
        ("capture", 10000, "EUR", "pi_1"),
        ("refunded_capture", 1000, "USD", "pi_2"),
    ]


def test_stripes_payouts_export_gives_what_reached_the_bank(figures, refused):
    found = figures(PAYOUTS)
    assert (found["rows"], found["paid_out"]) == (2, {"USD": 9650})
    assert "column Status" in refused(PAYOUTS.replace("failed", "lost"))


def test_the_export_of_one_payout_gives_its_lines(figures, rows_of):
    assert [line.kind for line in rows_of(ONE_PAYOUT)] == ["capture", "refund", "fee"]
    assert figures(ONE_PAYOUT)["totals"] == {"USD": {"net": 7885, "fee": 360}}


@pytest.mark.parametrize(
    ("row", "kind"),
    [
        ("adjustment,ch_1,-9,Chargeback withdrawal for ch_1,", "chargeback"),
        ("adjustment,ch_1,9,Chargeback reversal for ch_1,", "chargeback_reversal"),
        ("adjustment,ch_1,-9,,", "chargeback"),
        ("adjustment,ch_1,9,Goodwill credit,", "adjustment"),
        ("refund,ch_1,-9,,", "refund"),
        ("payment_failure_refund,py_1,-9,,", "capture_failure"),
        ("transfer,tr_1,-9,STRIPE TRANSFER,", "payout"),
        ("transfer,tr_1,9,,tr_1", "payout"),
        ("transfer,tr_1,-9,To a seller,po_1", "unknown"),
    ],
)
def test_the_dashboards_words_are_read_for_what_they_are(rows_of, row, kind):
    header = "Type,Source,Amount,Description,Transfer,id,Fee,Net,Currency"
    (line,) = rows_of(f"{header}\n{row},txn_1,0,{row.split(',')[2]},usd")
    assert line.kind == kind


def test_a_transfer_is_a_payout_where_other_rows_name_transfers_as_theirs(rows_of):
    header = "id,Type,Source,Amount,Fee,Net,Currency,Transfer"
    rows = "txn_2,transfer,tr_2,-9,0,-9,usd,\ntxn_1,charge,ch_1,5,0,5,usd,"
    assert rows_of(f"{header}\n{rows}tr_1")[0].kind == "payout"
    assert rows_of(f"{header}\n{rows}po_1")[0].kind == "unknown"


def test_a_title_with_a_stray_byte_can_be_shown(refused):
    content = PAYOUTS.replace("96.50", "n/a").encode().replace(b"Amount", b"\x80Amount")
    assert "column \ufffdAmount" in refused(content)
