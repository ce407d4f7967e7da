// Drop-in only encrypts what the customer types. The server makes the call that pays.
// The block keeps these names from those of another provider's script on the same page.
{
  const form = document.getElementById("adyen");
  const bank = document.getElementById("bank");

  const say = (message) => {
    const error = document.getElementById("adyen-error");
    error.hidden = false;
    error.textContent = message;
  };

  const collect = async () => {
    const { environment, key, methods } = JSON.parse(form.dataset.options);
    const button = form.querySelector("button");
    const { language, region } = new Intl.Locale(navigator.language).maximize();
    const checkout = await AdyenWeb.AdyenCheckout({
      environment,
      clientKey: key,
      locale: `${language}-${region}`,
      countryCode: region,
      paymentMethodsResponse: { paymentMethods: methods },
      analytics: { enabled: false },
      showPayButton: false,
      onSubmit({ data }) {
        button.disabled = true;
        form.elements.token.value = JSON.stringify(data);
        form.submit();
      },
    });
    const dropIn = new AdyenWeb.Dropin(checkout, { onReady: () => (button.disabled = false) });
    dropIn.mount("#drop-in");
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      if (dropIn.activePaymentMethod) dropIn.submit();
      else say("Choose a payment method first.");
    });
  };

  // Back may bring this page out of the browser's memory, as it was before the payment.
  addEventListener("pageshow", (event) => event.persisted && location.reload());

  if (form) {
    collect().catch(() => say("Adyen could not be loaded. Check your connection, and reload this page."));
  } else if (bank && !sessionStorage.getItem(bank.dataset.attempt)) {
    // Only once unasked, so that Back can reach this page.
    sessionStorage.setItem(bank.dataset.attempt, "shown");
    location.assign(bank.href);
  }
}
